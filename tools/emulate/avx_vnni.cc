// Preloaded into a program, lets any AVX2 CPU run AVX-VNNI kernels: the CPU traps on the extension's instructions, and
// the handler here carries them out on the saved registers. Bochs 2.7 has no CPU model with this extension.
//
//   C4 | ~R ~X ~B 00010 | 0 ~vvvv L 01 | opcode | ModRM | [SIB] | [displacement]        reg += dot(vvvv, r/m)
//
// The opcodes are 50 vpdpbusd (u8 x s8), 52 vpdpwssd (s16 x s16), which clang also derives from vpmaddwd and vpaddd,
// and their saturating forms 51 and 53.

#include <signal.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace {

using Vector = std::array<uint8_t, 32>;

// The XSAVE area of a signal frame keeps the low and the high halves of the vector registers apart. A clear bit in
// `present` means that those halves are all zero, whatever the area holds.
struct SavedVectors {
  uint8_t x87[160];
  uint8_t low[16][16];
  uint8_t reserved[96];
  uint64_t present;
  uint8_t rest_of_header[56];
  uint8_t high[16][16];
};
static_assert(offsetof(SavedVectors, present) == 512 && offsetof(SavedVectors, high) == 576);

void MakePresent(SavedVectors& saved) {
  constexpr uint64_t kLow = 2;
  constexpr uint64_t kHigh = 4;
  if ((saved.present & kLow) == 0) std::memset(saved.low, 0, sizeof saved.low);
  if ((saved.present & kHigh) == 0) std::memset(saved.high, 0, sizeof saved.high);
  saved.present |= kLow | kHigh;
}

Vector Read(const SavedVectors& saved, int index) {
  Vector vector;
  std::memcpy(vector.data(), saved.low[index], 16);
  std::memcpy(vector.data() + 16, saved.high[index], 16);
  return vector;
}

void Write(const Vector& vector, int index, SavedVectors& saved) {
  std::memcpy(saved.low[index], vector.data(), 16);
  std::memcpy(saved.high[index], vector.data() + 16, 16);
}

template <typename T>
T Take(const uint8_t*& bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  bytes += sizeof value;
  return value;
}

// Decodes the rest of a memory operand and moves `code` past it. `x` and `b` are the VEX bits, as 0 or 8.
uintptr_t TakeAddress(const uint8_t*& code, int modrm, int x, int b, const greg_t* registers) {
  constexpr int kSlots[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                            REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = modrm >> 6;
  int base = modrm & 7;
  const bool has_sib = base == 4;
  uintptr_t address = 0;
  if (has_sib) {
    const int sib = *code++;
    const int index = x | (sib >> 3 & 7);
    if (index != 4) address = static_cast<uintptr_t>(registers[kSlots[index]]) << (sib >> 6);
    base = sib & 7;
  }
  if (mode == 0 && base == 5) {  // No base register: absolute with a SIB byte, else relative to the next instruction.
    address += Take<int32_t>(code);
    return has_sib ? address : address + reinterpret_cast<uintptr_t>(code);
  }
  if (mode == 1) address += Take<int8_t>(code);
  if (mode == 2) address += Take<int32_t>(code);
  return address + registers[kSlots[b | base]];
}

template <typename Left, typename Right>
int64_t DotOfLane(const uint8_t* left, const uint8_t* right) {
  int64_t sum = 0;
  for (size_t i = 0; i < 4 / sizeof(Left); ++i) sum += Take<Left>(left) * Take<Right>(right);
  return sum;
}

// If the next instruction belongs to AVX-VNNI, carries it out and returns true.
bool Step(mcontext_t& machine) {
  const auto* code = reinterpret_cast<const uint8_t*>(machine.gregs[REG_RIP]);
  const bool thread_local_operand = *code == 0x64;
  if (thread_local_operand) ++code;
  if (code[0] != 0xC4 || (code[1] & 0x1F) != 2 || (code[2] & 0x83) != 1 || (code[3] & 0xFC) != 0x50) return false;
  const int r = ~code[1] >> 4 & 8;
  const int x = ~code[1] >> 3 & 8;
  const int b = ~code[1] >> 2 & 8;
  const int left_register = ~code[2] >> 3 & 15;
  const size_t size = (code[2] & 4) != 0 ? 32 : 16;
  const bool saturates = (code[3] & 1) != 0;
  const auto dot = (code[3] & 2) != 0 ? DotOfLane<int16_t, int16_t> : DotOfLane<uint8_t, int8_t>;
  const int modrm = code[4];
  const int destination = r | (modrm >> 3 & 7);
  code += 5;

  auto& saved = *reinterpret_cast<SavedVectors*>(machine.fpregs);
  MakePresent(saved);
  const Vector left = Read(saved, left_register);
  Vector right;
  if (modrm >> 6 == 3) {
    right = Read(saved, b | (modrm & 7));
  } else {
    uintptr_t address = TakeAddress(code, modrm, x, b, machine.gregs);
    if (thread_local_operand) address += reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
    std::memcpy(right.data(), reinterpret_cast<const void*>(address), size);
  }

  const Vector before = Read(saved, destination);
  const uint8_t* accumulators = before.data();
  Vector after{};  // The 128-bit form clears the high half.
  for (size_t lane = 0; lane < size; lane += 4) {
    int64_t sum = Take<int32_t>(accumulators) + dot(&left[lane], &right[lane]);
    if (saturates) sum = std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX);
    std::memcpy(&after[lane], &sum, 4);
  }
  Write(after, destination, saved);
  machine.gregs[REG_RIP] = reinterpret_cast<greg_t>(code);
  return true;
}

void OnIllegalInstruction(int /*number*/, siginfo_t* /*information*/, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  if (!Step(machine)) {  // Anything else must kill the program, as it would without this handler.
    signal(SIGILL, SIG_DFL);
    raise(SIGILL);
    return;
  }
  // The trap costs far more than the arithmetic, and kernels have these instructions in runs.
  while (Step(machine)) {
  }
}

[[gnu::constructor]] void Install() {
  struct sigaction action = {};
  action.sa_sigaction = OnIllegalInstruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

}  // namespace
