#pragma once

#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/delta_net.h"
#include "backends/cpu/kernels/heads.h"
#include "backends/cpu/kernels/products.h"

namespace ochre::cpu::HWY_NAMESPACE {

template <LayoutId id, int... index>
consteval ProductKernels product_kernels(std::integer_sequence<int, index...>) {
  constexpr Element element = layout_of(id).element;
  if constexpr (span_shape(id).shares_nibbles()) {
    return {prepare_integers<id>, {multiply_narrow<id, index + 1>...}};
  } else if constexpr (element == Element::code) {
    return {prepare_integers<id>, {multiply_integers<id, index + 1>...}};
  } else if constexpr (layout_of(id).is_small_float()) {
    return {prepare_floats, {multiply_small_floats<id, index + 1>...}};
  } else {
    using Half = std::conditional_t<element == Element::f16, hwy::float16_t, hwy::bfloat16_t>;
    return {prepare_floats, {multiply_floats<std::conditional_t<element == Element::f32, float, Half>, index + 1>...}};
  }
}

consteval Kernels kernel_table(const char* name) {
#define OCHRE_PRODUCTS(layout, ...) product_kernels<LayoutId::layout>(std::make_integer_sequence<int, block_rows>()),
  return {name,        tile_rows,  block_rows,       {OCHRE_LAYOUTS(OCHRE_PRODUCTS)},
          finish,      blend,      hadamard,         prepare_head,
          store_head,  widen_page, values_from_keys, attend,
          advance_head};
#undef OCHRE_PRODUCTS
}

}  // namespace ochre::cpu::HWY_NAMESPACE
