#include "operators/einsum.hpp"

#include <algorithm>
#include <cctype>

#include "operators/compose.hpp"

namespace anyfer {
namespace {

/// A value with a letter for each axis. The axes of an ellipsis get digits, with 0 for the last.
struct Term {
  Value value;
  std::string letters;

  int axis_of(char letter) const { return static_cast<int>(letters.find(letter)); }
  int64_t length_of(char letter) const { return value.shape()[axis_of(letter)]; }
};

bool has(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

/// Those of `letters` that are in `others`, or those that are not.
std::string filtered(std::string letters, std::string_view others, bool keep_shared) {
  std::erase_if(letters, [&](char letter) { return has(others, letter) != keep_shared; });
  return letters;
}

std::string ellipsis_digits(int64_t count) {
  return std::string("76543210").substr(8 - std::clamp<int64_t>(count, 0, 8));
}

std::string spelled_out(std::string subscripts, const std::string& ellipsis) {
  const size_t dots = subscripts.find("...");
  if (dots != std::string::npos) subscripts.erase(dots, 3);
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  if (!std::ranges::all_of(subscripts, is_letter)) fail("{:?} is not a list of letters", subscripts);
  return dots == std::string::npos ? subscripts : subscripts.insert(dots, ellipsis);
}

Value arranged(const Term& term, std::string_view letters) {
  std::vector<int> order;
  for (const char letter : letters) order.push_back(term.axis_of(letter));
  return transpose(term.value, order);
}

/// Takes the diagonal of axes that share a letter.
Term without_repeats(Term term) {
  for (int axis = term.value.rank() - 1; axis > 0; --axis) {
    const int first = term.axis_of(term.letters[axis]);
    if (first == axis) continue;
    const int64_t length = term.value.shape()[axis];
    if (term.value.shape()[first] != length) fail("the axes named {} differ in length", term.letters[axis]);
    term.value = slice(merge_axes(move_axis(term.value, axis, first), first, first + 2), first, 0, length, length + 1);
    term.letters.erase(axis, 1);
  }
  return term;
}

Term summed_except(Term term, std::string_view kept) {
  for (const char letter : filtered(term.letters, kept, false)) {
    const int axis = term.axis_of(letter);
    term.value = squeeze(reduce_axes(Reduce::Kind::sum, term.value, {axis}), axis);
    term.letters.erase(axis, 1);
  }
  return term;
}

/// Multiplies two terms, and sums over the letters that are not `kept`.
Term contract(Term a, Term b, const std::string& kept) {
  a = summed_except(a, kept + b.letters);
  b = summed_except(b, kept + a.letters);
  const std::string shared = filtered(a.letters, b.letters, true);
  const std::string batch = filtered(shared, kept, true), summed = filtered(shared, kept, false);
  const std::string rows = filtered(a.letters, shared, false), columns = filtered(b.letters, shared, false);
  const auto lengths = [&](std::string_view letters) {
    Shape shape;
    for (const char letter : letters) {
      const bool is_from_b = has(b.letters, letter) && (!has(a.letters, letter) || a.length_of(letter) == 1);
      shape.push_back((is_from_b ? b : a).length_of(letter));
    }
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    const std::string letters = batch + down + across;
    return reshape(broadcast(arranged(term, letters), lengths(letters)),
                   joined(lengths(batch), {element_count(lengths(down)), element_count(lengths(across))}));
  };
  const Value left = matrices(a, rows, summed), right = matrices(b, summed, columns);
  const std::string letters = batch + rows + columns;
  return {reshape(summed.empty() ? left * right : matrix_product(left, right), lengths(letters)), letters};
}

/// Without an arrow, the output has the letters that appear once, in alphabetical order.
std::string implicit_output(const std::string& all_letters) {
  std::string output;
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(all_letters, letter) == 1) output += letter;
  }
  return "..." + output;
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  in_range(operands.size(), 1, 64, "the number of operands");
  const std::string compact = filtered(std::string(equation), " ", false);
  const size_t arrow = compact.find("->");
  std::string listed = compact.substr(0, arrow) + ",", all_letters;
  if (std::ranges::count(listed, ',') != operands.size())
    fail("{:?} is not for {} operands", equation, operands.size());
  std::vector<Term> terms;
  for (const Value& operand : operands) {
    const std::string subscripts = listed.substr(0, listed.find(','));
    listed.erase(0, subscripts.size() + 1);
    const std::string letters = spelled_out(subscripts, ellipsis_digits(operand.rank() + 3 - std::ssize(subscripts)));
    if (letters.size() != operand.rank())
      fail("{:?} does not name the axes of {}", subscripts, to_string(operand.type()));
    all_letters += letters;
    terms.push_back(without_repeats({operand, letters}));
  }
  const std::string output =
      spelled_out(arrow == std::string::npos ? implicit_output(all_letters) : compact.substr(arrow + 2),
                  filtered(ellipsis_digits(kMaxRank), all_letters, true));
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string kept = output;
    for (size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].letters;
    result = contract(result, terms[i], kept);
  }
  result = summed_except(result, output);
  if (!std::ranges::is_permutation(result.letters, output))
    fail("the output of {:?} has unknown or repeated axes", equation);
  return arranged(result, output);
}

}  // namespace anyfer
