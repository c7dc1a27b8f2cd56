"""The peers as an oracle: which of them to believe, and what they say of an answer."""

from collections.abc import Mapping

from tools.bench.agreement import Verdict, judge, judge_peer
from tools.bench.description import Description, Tensors
from tools.bench.runtimes import PEERS, run


def vet(model: Description, answers: Mapping[str, Tensors]) -> tuple[dict[str, Verdict], list[Tensors]]:
    """A verdict on each peer, and the answers of the sound ones. If no trusted peer answers, the first stands in."""
    trusted = [name for name in answers if PEERS[name].trusted] or list(answers)[:1]
    if model.path.suffix == ".xml":  # The only spread there is lies between OpenVINO's own two ways.
        trusted = list(answers)
    references = [answers[name] for name in trusted]
    verdicts = {
        name: Verdict(True, "taken as a reference") if name in trusted else judge_peer(model, answer, references)
        for name, answer in answers.items()
    }
    return verdicts, [answers[name] for name, verdict in verdicts.items() if verdict.agrees]


def check(model: Description, inputs: Tensors, answer: Tensors, *, single_operator: bool = False) -> Verdict:
    """For tests: whether `answer` agrees with LiteRT, ONNX Runtime or OpenVINO, which are run in this process."""
    answers, refusals = {}, []
    for name, peer in PEERS.items():
        # ncnn and MNN are left out because they can crash on a model that they cannot run.
        if peer.takes(model) and name not in ("ncnn", "mnn"):
            try:
                answers[name] = run(name, model, inputs)
            except Exception as error:  # Each peer has exception types of its own.
                refusals.append(f"{name}: {error}")
    if not answers:
        raise ValueError("\n".join([f"no peer runs {model.path}", *refusals]))
    _, sound = vet(model, answers)
    return judge(model, answer, sound, single_operator=single_operator)
