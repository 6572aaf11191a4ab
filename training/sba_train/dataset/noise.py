"""Data augmentation: texts as people really type or paste them, with the meaning unchanged."""

import re
import string
from collections.abc import Callable
from random import Random

from sba_infer.errors import require

_MARKS = [*"!!!???..。。，,~-*#…", "!?", "😭", "😡", "🙏", "😂", "👍", "❤", "😊", "🤔", "🔥", ":)"]
_TAGS = ("p", "div", "span", "b", "i", "li", "strong", "h1", "h2", "td", "em", "a", "font")
_ATTRIBUTES = ("class", "id", "style", "href", "title", "color")
_SCRAPS = ("&nbsp;", "<br>", "<br/>", "<br />", "&amp;", "&#39;", "&quot;", "**", "\\n", "</p>")
_HOSTS = ("https://", "https://", "https://www.", "http://", "http://www.", "https://m.", "www.")
_DOMAINS = ("com", "com", "com", "cn", "org", "net", "io", "com.cn", "co.uk")
_LINK_WORDS = (
    "help support docs app shop item page index html faq view detail news user article forum post "
    "search id from ref utm_source share example api login order product en zh-cn a s p q t v"
).split()
_COURTESIES = {
    "en": (
        ("hi, ", "hello ", "hey ", "please ", "excuse me, ", "quick question: ", "good morning, "),
        (" thanks", " please", " thank you!", " pls", " thanks in advance", " any help?"),
    ),
    "zh": (
        ("你好，", "请问", "您好 ", "请问一下", "在吗？", "想问下", "麻烦问一下，"),
        ("，谢谢", "啊", "呀", "，在线等", "，求助", "，麻烦了", "，急"),
    ),
}
_CHINESE_RUN = re.compile("[\u4e00-\u9fff]+")
_LONG_WORD = re.compile("[A-Za-z]{4,}")
NUMBER = re.compile(r"(?<![\dA-Za-z.,:/-])[1-9]\d{0,5}(?![\dA-Za-z]|[.,:/-]\d)", re.ASCII)
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")

Cut = Callable[[str], list[str]]  # a text's words


def add_noise(text: str, cut: Cut, rng: Random) -> str:
    if NUMBER.search(text) and rng.random() < 0.4:
        return numbers_in_words(text, rng)
    draw, chinese = rng.random(), bool(_CHINESE_RUN.search(text))
    if draw < 0.45:
        return _pinyin(text, cut, rng) if chinese else _typo(text, rng)
    if draw < 0.6:
        openings, endings = _COURTESIES["zh" if chinese else "en"]
        return rng.choice(openings) + text if rng.random() < 0.5 else text + rng.choice(endings)
    if draw < 0.7:
        return _markup(text, rng)
    length = rng.choice((2, 3, 4, 6, 8, 12, 25))
    extra = _link(rng) if draw < 0.83 else rng.choice(_MARKS) * length
    return f"{extra} {text}" if rng.random() < 0.25 else f"{text} {extra}"


def numbers_in_words(text: str, rng: Random) -> str:
    chinese = bool(_CHINESE_RUN.search(text))
    return NUMBER.sub(lambda found: numeral(int(found[0]), chinese, rng), text)


def numeral(number: int, chinese: bool, rng: Random) -> str:
    """One of the ways to write a number other than in bare digits."""
    if not chinese:
        return f"{number:,}" if number > 999 and rng.random() < 0.5 else english_numeral(number)
    if number % 10_000 == 0 and rng.random() < 0.5:
        return f"{number // 10_000}万"
    written = chinese_numeral(number)
    return re.sub("^二(?=$|[百千万])", "两", written) if rng.random() < 0.7 else written


def english_numeral(number: int) -> str:
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if number >= size:
            rest = f" {english_numeral(number % size)}" if number % size else ""
            return f"{english_numeral(number // size)} {name}{rest}"
    if number < 20:
        return _UNITS[number]
    return _TENS[number // 10] + (f"-{_UNITS[number % 10]}" if number % 10 else "")


def chinese_numeral(number: int) -> str:
    def written(number: int) -> str:
        for size, name in ((10_000, "万"), (1000, "千"), (100, "百"), (10, "十")):
            if number >= size:
                rest = number % size
                gap = "零" if 0 < rest < size // 10 else ""
                return written(number // size) + name + gap + (written(rest) if rest else "")
        return "零一二三四五六七八九"[number]

    return re.sub("^一十", "十", written(number))


def _typo(text: str, rng: Random) -> str:
    """In one or two words: letters swapped, or one dropped, doubled or mistyped."""
    for _ in range(rng.choice((1, 1, 2))):
        if words := list(_LONG_WORD.finditer(text)):
            word = rng.choice(words)
            at = rng.randrange(word.start() + 1, word.end() - 1)
            a, b = text[at], text[at + 1]
            typed = rng.choice((b + a, b + a, b, a + a + b, rng.choice("aeiounrst") + b))
            text = text[:at] + typed + text[at + 2 :]
    return text


def _pinyin(text: str, cut: Cut, rng: Random) -> str:
    """One word, or now and then every word of a short text."""
    words = cut(text)
    places = [i for i, word in enumerate(words) if len(word) > 1 and _CHINESE_RUN.fullmatch(word)]
    if places and (len(words) > 5 or rng.random() < 0.7):
        places = [rng.choice(places)]
    for place in places:
        words[place] = "".join(require("pypinyin", "train").lazy_pinyin(words[place]))
    return " ".join(words)


def _link(rng: Random) -> str:
    def part() -> str:
        alphabet = rng.choice((string.digits, string.ascii_lowercase, string.hexdigits))
        made_up = "".join(rng.choices(alphabet, k=rng.randint(2, 7)))
        return rng.choice(_LINK_WORDS) if rng.random() < 0.65 else made_up

    path = "".join(rng.choice("////-_.") + part() for _ in range(rng.randrange(3)))
    query = "&".join(f"{rng.choice(_LINK_WORDS)}={part()}" for _ in range(rng.randrange(3)))
    site = f"{rng.choice(_HOSTS)}{part()}.{rng.choice(_DOMAINS)}"
    return f"{site}/{part()}{path}{'?' * bool(query)}{query}"


def _markup(text: str, rng: Random) -> str:
    text += rng.choice(_SCRAPS) * rng.choice((0, 1, 1, 2))
    for tag in rng.sample(_TAGS, rng.choice((1, 1, 1, 2))):
        attribute = f' {rng.choice(_ATTRIBUTES)}="{rng.choice(_LINK_WORDS)}"'
        text = f"<{tag}{attribute * (rng.random() < 0.3)}>{text}</{tag}>"
    return text
