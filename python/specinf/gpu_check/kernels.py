"""Kernels as PTX, which the driver compiles by itself. Each takes a duration in nanoseconds."""

COMPUTE = "spin"
COMMUNICATION = "ncclDevKernel_StandIn"
CLOCK_GAPS = "clock_gaps"

# A longer step of the GPU's clock means that another process had the device.
GAP_NS = 50_000

_LOOP = """
.visible .entry {name}(.param .u64 nanoseconds{more})
{{
  .reg .pred %p;
  .reg .s64 %left, %before, %now, %step, %gaps, %away, %out;
  ld.param.u64 %left, [nanoseconds];
  mov.s64 %gaps, 0;
  mov.s64 %away, 0;
  mov.u64 %before, %globaltimer;
AGAIN:
  mov.u64 %now, %globaltimer;
  sub.s64 %step, %now, %before;
  mov.s64 %before, %now;
  setp.gt.s64 %p, %step, {gap};
  {on_gap}
  sub.s64 %left, %left, %step;
  setp.gt.s64 %p, %left, 0;
  @%p bra AGAIN;
  {at_end}
  ret;
}}
"""


def _entry(name: str, on_gap: str = "", more: str = "", at_end: str = "") -> str:
    return _LOOP.format(name=name, more=more, gap=GAP_NS, on_gap=on_gap, at_end=at_end)


def module(*more_compute: str) -> bytes:
    """Compute makes no progress while it is off the GPU; a wait for peers does."""
    entries = [_entry(name, "@%p mov.s64 %step, 0;") for name in (COMPUTE, *more_compute)]
    entries.append(_entry(COMMUNICATION))
    entries.append(
        _entry(
            CLOCK_GAPS,
            on_gap="@%p add.s64 %gaps, %gaps, 1; @%p add.s64 %away, %away, %step;",
            more=", .param .u64 out",
            at_end="ld.param.u64 %out, [out]; st.u64 [%out], %gaps; st.u64 [%out+8], %away;",
        )
    )
    return (".version 6.3\n.target sm_70\n.address_size 64\n" + "".join(entries)).encode()
