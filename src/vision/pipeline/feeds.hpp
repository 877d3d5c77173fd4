#pragma once

#include "vision/pipeline/conveyor.hpp"

namespace anyfer {

/// Puts the frames of a source on the conveyor, until it ends or the conveyor stops. An image is left for a chore to
/// decode. A live source that has given a frame never ends: `note` is told when it is lost and when it is back.
void feed(const Source& source, int stride, Conveyor& conveyor, const std::function<void(const std::string&)>& note);

}  // namespace anyfer
