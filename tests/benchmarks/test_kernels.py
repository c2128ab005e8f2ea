"""The kernels of a step, in a program small enough to count by eye."""

from benchmarks.compile_check.kernels import count_kernels

PROGRAM = """
%fused (p: f32[]) -> f32[] {
  ROOT %inner = f32[] copy(%p)
}
%one (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  %free = f32[1]{0} bitcast(%p)
  ROOT %a = f32[] fusion(%p), kind=kLoop, calls=%fused
}
%three (p: f32[]) -> f32[] {
  %a = (f32[2,2]{1,0}, /*index=1*/s8[4]{0}) custom-call(%p), custom_call_target="__cublas$gemm"
  %b = f32[] sort(%p), to_apply=%one
  ROOT %c = f32[] copy(%p)
}
%step (p: f32[]) -> f32[] {
  %scan = (f32[]) while(%p), condition=%one, body=%three, backend_config={"known_trip_count":{"n":"5"}}
  ROOT %bucket = f32[] conditional(%i, %p, %p), branch_computations={%one, %three}
}
%block (p: f32[]) -> f32[] {
  %search = (f32[]) while(%p), condition=%one, body=%three
  ROOT %steps = (f32[]) while(%p), condition=%one, body=%step, metadata={op_name="jit(f)/while/body/steps/while"}
}
ENTRY %main (p: f32[]) -> f32[] {
  %once = f32[] copy(%p)
  ROOT %blocks = (f32[]) while(%p), condition=%one, body=%block
}
"""


def test_loops_count_their_trips_a_choice_its_largest_branch_and_the_generator_its_share():
    scan, bucket, condition, search = 5 * 3, 3, 1, 1 + 3
    assert count_kernels(PROGRAM, 8) == (scan + bucket + condition + search / 8, 1)
