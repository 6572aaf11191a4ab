#include "atoms.h"

namespace sba::conflicts {
namespace {

constexpr size_t kLongestTag = 200;

bool starts_with(Text text, size_t at, std::string_view start) {
  for (const char c : start)
    if (at == text.size || text[at++] != char32_t(c)) return false;
  return true;
}

bool has_closing_tag(Text text) {
  for (size_t at = 0; at < text.size; ++at)
    if (starts_with(text, at, "</")) return true;
  return false;
}

// Where the tag that opens at `at` ends, or `at` if it is none.
size_t after_tag(Text text, size_t at) {
  const char32_t next = at + 1 < text.size ? text[at + 1] | 0x20 : 0;
  if (next != '/' && (next < 'a' || next > 'z')) return at;
  for (size_t end = at + 2; end < text.size && end < at + kLongestTag && text[end] != '<'; ++end)
    if (text[end] == '>') return end + 1;
  return at;
}

size_t after_link(Text text, size_t at) {
  size_t end = at;
  while (end < text.size && text[end] > ' ' && text[end] < 0x7F && text[end] != '<') ++end;
  while (Chars(U".,;:!?)\"'/").find(text[end - 1]) != Chars::npos) --end;
  return end;
}

}  // namespace

void Atoms::read(const Lexicon& lexicon, Text text) {
  clear();
  chars.clear();
  const auto shape_at = [&](size_t at) {
    return at < text.size ? lexicon.character(text[at]).shape : Shape::space;
  };
  int is_html = -1;  // not known until a tag is met
  bool glued = false, open = false;
  for (size_t at = 0; at < text.size;) {
    Character c = lexicon.character(text[at]);
    size_t end = at + 1;
    if (c.folded == '<' && after_tag(text, at) > at) {
      // In a text that closes no tag, <div> is the subject and not the markup.
      if (is_html < 0) is_html = has_closing_tag(text);
      if (is_html || starts_with(text, at, "<br"))
        end = after_tag(text, at), c.shape = Shape::space;
    } else if (c.folded == '&' && starts_with(text, at, "&nbsp;")) {
      end = at + 6, c.shape = Shape::space;
    } else if (c.folded == '\'' && open && back().shape == Shape::letter &&
               shape_at(end) == Shape::letter) {
      c.shape = Shape::letter;
    } else if (c.folded == '-' && open &&
               (shape_at(end) == Shape::letter ||
                (shape_at(end) == Shape::digit && back().shape == Shape::letter))) {
      open = false, c.shape = Shape::invisible;
    }

    if (c.shape == Shape::space) {
      glued = open = false;
    } else if (c.shape != Shape::invisible) {
      const bool starts = !open || back().shape != c.shape;
      if (starts) {
        const uint32_t from = chars.size();
        push_back({0, from, from, uint32_t(at), 0, c.folded, c.shape, c.capital, glued});
      }
      const auto add = [&](char32_t folded) {
        chars += folded;
        back().hash = mix(back().hash, folded);
      };
      add(c.folded);
      if (c.accent) add(c.accent);
      glued = true, open = c.shape == Shape::letter || c.shape == Shape::digit;
      if (starts && c.folded == 'h' &&
          (starts_with(text, at, "http://") || starts_with(text, at, "https://"))) {
        for (const size_t last = after_link(text, at); end < last; ++end) add(text[end]);
        glued = open = false;
      }
      back().to = chars.size(), back().end = end;
    }
    at = end;
  }
}

}  // namespace sba::conflicts
