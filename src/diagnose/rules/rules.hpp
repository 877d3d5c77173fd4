#pragma once

#include <span>

#include "core/error.hpp"
#include "diagnose/diagnosis.hpp"
#include "diagnose/rules/remedies.hpp"
#include "diagnose/rules/subject.hpp"
#include "host/system_files.hpp"

namespace anyfer::diagnose {

struct Advice {
  std::string problem;
  std::vector<std::string> fixes;
};

/// Nothing where the rule does not apply.
using Verdict = std::optional<Advice>;

/// When a broken link is no error.
enum class Excuse {
  none,
  sibling_works,  ///< The GPU looks withheld on purpose, as another of its vendor works.
  vulkan_works,   ///< CUDA is not to be had, but Vulkan serves.
};

struct Rule {
  const char* id;
  Link link;
  Verdict (*check)(const Subject&);
  Excuse excuse = Excuse::none;
};

/// A rule's id is its function's name. Scripts rely on the ids, so they never change.
#define ANYFER_RULE(function, link, ...) \
  Rule { #function, Link::link, function, __VA_ARGS__ }

// The first rule that applies is the finding, so each may assume that those before it do not.
std::span<const Rule> kernel_rules();
std::span<const Rule> node_rules();
/// For a GPU that does not work, one of each of these two always applies.
std::span<const Rule> cuda_rules();
std::span<const Rule> vulkan_rules();
/// For NPUs and DLAs.
std::span<const Rule> runtime_rules();

/// These break no link, and every one that applies is a finding.
std::span<const Rule> caution_rules();

}  // namespace anyfer::diagnose
