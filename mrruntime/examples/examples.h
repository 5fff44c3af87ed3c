// The jobs behind `heddle mr NAME`. They use the public job library alone, so each is a model to copy: pass one of
// these functions to heddle::run_job from a main() of your own.
#pragma once

#include <heddle/job.h>

namespace heddle::examples {

void wordcount(Job& job);
void grep(Job& job);
void sort(Job& job);
void join(Job& job);
void pagerank(Job& job);
void pi(Job& job);
void teragen(Job& job);
void terasort(Job& job);
void teravalidate(Job& job);

}  // namespace heddle::examples
