#pragma once

#include <string>
#include <vector>

#include "heddle/stage.h"

namespace heddle::mr {

/// The stage's own partitioner, or else ranges that start at `cuts`, or else a hash of each key's group.
detail::Partitioner make_partitioner(const detail::Stage& stage, int reducers, const std::vector<std::string>& cuts);

/// A key that stands for `weight` of the input.
struct Sample {
  std::string key;
  double weight = 1;
};

/// The first key of every range but the first, so that the ranges weigh about the same. A heavy key may repeat.
std::vector<std::string> choose_cuts(std::vector<Sample> samples, int reducers);

}  // namespace heddle::mr
