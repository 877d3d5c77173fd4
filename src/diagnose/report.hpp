#pragma once

#include "diagnose/diagnosis.hpp"

namespace anyfer::diagnose {

/// The diagnosis as a person reads it.
std::vector<std::string> report_lines(const host::Snapshot& snapshot, const Diagnosis& diagnosis);

}  // namespace anyfer::diagnose
