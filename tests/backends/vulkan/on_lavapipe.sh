#!/usr/bin/env bash
# Runs a command with lavapipe as its only Vulkan device, under the validation layers. They write to standard output.
set -eu
if [[ -z ${LAVAPIPE_PREFIX:-} ]]; then
  echo "LAVAPIPE_PREFIX is not set; ./test installs lavapipe and sets it" >&2
  exit 77
fi
export VULKAN_DOUBLE_LOADER=$LAVAPIPE_PREFIX/lib/libvulkan.so.1
export OCHRE_VULKAN_LIBRARY=${OCHRE_VULKAN_LIBRARY:-$VULKAN_DOUBLE_LOADER}
export VK_DRIVER_FILES=$LAVAPIPE_PREFIX/share/vulkan/icd.d/lvp_icd.x86_64.json
export VK_LAYER_PATH=$LAVAPIPE_PREFIX/share/vulkan/explicit_layer.d VK_LOADER_LAYERS_DISABLE='~implicit~'
export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true
export VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn
# A subgroup has a lane for each 32 bits. Lavapipe runs no more than 16, whatever it reports.
export LP_NATIVE_VECTOR_WIDTH=${LP_NATIVE_VECTOR_WIDTH:-256} LP_NUM_THREADS=${LP_NUM_THREADS:-1}
export MESA_SHADER_CACHE_DIR=$LAVAPIPE_PREFIX/shaders
exec "$@"
