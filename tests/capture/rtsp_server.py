"""rtsp_server.py WIDTH HEIGHT [USER:PASSWORD]: a red H.264 picture at rtsp://127.0.0.1:8554/live."""

import base64
import ctypes
import sys

library = ctypes.CDLL("libgstrtspserver-1.0.so.0")


def call(name, *arguments):
    function = getattr(library, name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*(each.encode() if isinstance(each, str) else each for each in arguments)))


width, height, login = sys.argv[1:]
call("gst_init", None, None)
server = call("gst_rtsp_server_new")
call("gst_rtsp_server_set_address", server, "127.0.0.1")
factory = call("gst_rtsp_media_factory_new")
call(
    "gst_rtsp_media_factory_set_launch",
    factory,
    f"( videotestsrc is-live=true pattern=red ! video/x-raw,width={width},height={height},framerate=30/1"
    " ! openh264enc gop-size=5 ! rtph264pay name=pay0 config-interval=-1"
    " audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay1 )",
)
if login:
    boolean, string = ctypes.c_size_t(5 << 2), ctypes.c_size_t(16 << 2)  # GLib's types
    rights = "media.factory.access", boolean, 1, "media.factory.construct", boolean, 1, None
    call("gst_rtsp_media_factory_add_role", factory, "viewer", *rights)
    auth = call("gst_rtsp_auth_new")
    token = call("gst_rtsp_token_new", "media.factory.role", string, "viewer", None)
    call("gst_rtsp_auth_add_basic", auth, base64.b64encode(login.encode()), token)
    call("gst_rtsp_server_set_auth", server, auth)
call("gst_rtsp_mount_points_add_factory", call("gst_rtsp_server_get_mount_points", server), "/live", factory)
call("gst_rtsp_server_attach", server, None)
call("g_main_loop_run", call("g_main_loop_new", None, 0))
