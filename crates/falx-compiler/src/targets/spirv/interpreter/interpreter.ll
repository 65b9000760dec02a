; The loop of the interpreter. `table.rs` says what the fields of a step are.

@falx.spirv.steps = external constant [0 x [3 x i64]]
declare i64 @falx.spirv.handle(ptr, i32, i64, i64, i64)

define internal i64 @falx.spirv.operand(ptr %slots, i64 %fields, i64 %immediate) alwaysinline nounwind {
  %slot = and i64 %fields, 32767
  %address = getelementptr inbounds i64, ptr %slots, i64 %slot
  %base = load i64, ptr %address, align 8
  %raised = shl i64 %fields, 48
  %adds = ashr i64 %raised, 63
  %offset = and i64 %immediate, %adds
  %operand = add i64 %base, %offset
  ret i64 %operand
}

define void @$INTERPRET(ptr %slots, i64 %first) convergent nounwind {
entry:
  %start = trunc i64 %first to i32
  br label %step
step:
  %place = phi i32 [%start, %entry], [%following, %step]
  %index = zext i32 %place to i64
  %at0 = getelementptr inbounds [3 x i64], ptr @falx.spirv.steps, i64 %index
  %at1 = getelementptr inbounds i64, ptr %at0, i64 1
  %at2 = getelementptr inbounds i64, ptr %at0, i64 2
  %inputs = load i64, ptr %at0, align 8, !invariant.load !0
  %outputs = load i64, ptr %at1, align 8, !invariant.load !0
  %immediate = load i64, ptr %at2, align 8, !invariant.load !0

  %second = lshr i64 %inputs, 16
  %third = lshr i64 %inputs, 32
  %fourth = lshr i64 %inputs, 48
  %a = call i64 @falx.spirv.operand(ptr %slots, i64 %inputs, i64 %immediate)
  %b = call i64 @falx.spirv.operand(ptr %slots, i64 %second, i64 %immediate)
  %c = call i64 @falx.spirv.operand(ptr %slots, i64 %third, i64 %immediate)
  %handler = trunc i64 %fourth to i32
  %result = call i64 @falx.spirv.handle(ptr %slots, i32 %handler, i64 %a, i64 %b, i64 %c)
  %slot = and i64 %outputs, 65535
  %address = getelementptr inbounds i64, ptr %slots, i64 %slot
  store i64 %result, ptr %address, align 8

  %low = trunc i64 %result to i32
  %is_zero = icmp eq i32 %low, 0
  %shift = select i1 %is_zero, i64 40, i64 16
  %shifted = lshr i64 %outputs, %shift
  %narrow = trunc i64 %shifted to i32
  %named = and i32 %narrow, 16777215
  %returns = icmp eq i32 %named, 0
  %following = select i1 %returns, i32 %low, i32 %named
  %is_done = icmp eq i32 %following, 0
  br i1 %is_done, label %done, label %step
done:
  ret void
}

!0 = !{}
