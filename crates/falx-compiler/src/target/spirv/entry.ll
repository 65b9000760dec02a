; The entry point and the intrinsics of a SPIR-V image. `exit` and what is only declared here are
; left to the translator.

define void @$ENTRY(
    ptr noalias readonly dereferenceable($LAUNCH_SIZE) align 8 %launch,
    ptr noalias readonly dereferenceable($ARGUMENTS_SIZE) align $ARGUMENTS_ALIGN %arguments) convergent nounwind {
  %frame = call ptr @falx.spirv.stack()
  call void @"$GRID"(ptr %arguments, ptr %launch, ptr %frame, i64 $DIMENSIONS) alwaysinline
  ret void
}

declare void @"$GRID"(ptr, ptr, ptr, i64)
declare ptr @falx.spirv.stack() memory(none) nounwind willreturn
declare i64 @falx.spirv.global_id(i64) memory(none) nounwind willreturn

define i64 @"falx_device::intrinsics::grid_id"(i64 %dimension) alwaysinline nounwind {
  %axis = sub i64 2, %dimension
  %id = call i64 @falx.spirv.global_id(i64 %axis)
  ret i64 %id
}

define ptr @"falx_device::memory::read_only"(ptr %start, i64 %element_size) alwaysinline nounwind {
  ret ptr %start
}

define ptr @"falx_device::memory::exclusive"(ptr %start, i64 %element_size) alwaysinline nounwind {
  ret ptr %start
}

define ptr @"falx_device::memory::shared"(ptr %start, i64 %element_size) alwaysinline nounwind {
  ret ptr %start
}

define ptr @"falx_device::memory::atomic"(ptr %start, i64 %element_size) alwaysinline nounwind {
  ret ptr %start
}
