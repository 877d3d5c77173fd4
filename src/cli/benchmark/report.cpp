#include "cli/benchmark/report.hpp"

#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace anyfer::cli {
namespace {

/// "load 12.000 ms, first run 3.000 ms"
std::string list_of(const Json& numbers, double scale, int decimals, const char* unit) {
  std::string line;
  for (const auto& entry : numbers.items()) {
    std::string name = entry.key();
    std::ranges::replace(name, '_', ' ');
    line +=
        text("{}{} {:.{}f} {}", line.empty() ? "" : ", ", name, entry.value().get<double>() / scale, decimals, unit);
  }
  return line;
}

void print_share(const Json& share) {
  const int64_t requests = share.at("requests"), runs = share.at("runs");
  print_result(text("{}: {:.1f}% ({} requests in {} runs){}", share.at("device").get<std::string>(),
                    100 * share.at("share").get<double>(), requests, runs,
                    share.at("lost").is_null() ? "" : ", lost: " + share.at("lost").get<std::string>()));
}

}  // namespace

void print_bench_report(const Json& report) {
  const auto count = [&](const char* key) { return report.at(key).get<int64_t>(); };
  print_result(text("latency: {} ({} runs)", list_of(report.at("latency_ms"), 1, 3, "ms"), count("runs")));
  print_result(text("throughput: {:.1f} per second at batch {}, with {} in flight", report.at("per_s").get<double>(),
                    count("batch"), count("requests")));
  for (const Json& share : report.value("shares", Json::array())) print_share(share);
  if (report.contains("phases_ms")) print_result("phases: " + list_of(report.at("phases_ms"), 1, 3, "ms"));
  print_result("start: " + list_of(report.at("start_ms"), 1, 1, "ms"));
  print_result("peak memory: " + list_of(report.at("peak_memory_bytes"), 1e6, 1, "MB"));
  const Json& usage = report.at("gpu_usage");
  print_result(text("GPU use by the driver's account: {} ({})", usage.at("used").get<std::string>(),
                    usage.at("reason").get<std::string>()));
}

}  // namespace anyfer::cli
