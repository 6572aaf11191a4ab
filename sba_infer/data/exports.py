"""FAQs as other tools export them, each turned into objects with keys that are known."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import mode
from typing import Any

from sba_infer.data.cells import MAX_DEPTH, NotText, check_limit
from sba_infer.errors import InputError, one_line, printable

Values = Iterator[tuple[int, Any]]  # each with its line; a `NotText` says why one is bad

_MOST_PARTS = 50_000  # YAML's values or Markdown's lines, whose parsers are slow
_RASA_ENTITY = re.compile(r"\[([^][]+)](\([^()]*\)|\{[^{}]*}|\[\{[^][]*])")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---$", re.DOTALL | re.MULTILINE)


class Chat(dict[str, Any]):
    """A chat's question and answer. It keeps the object that they are from, to write again."""

    original: dict[str, Any]


def chat(value: dict[str, Any]) -> Any:
    """Dify's annotations are chats. Any other object stays as it is."""
    messages = value.get("messages")
    if not (isinstance(messages, list) and all(isinstance(m, dict) for m in messages)):
        return value
    turns = [message for message in messages if message.get("role") != "system"]
    if [turn.get("role") for turn in turns] != ["user", "assistant"]:
        problem = NotText("a chat needs one message of the user and one of the assistant")
        return value if {"text", "question"} & value.keys() else problem
    found = Chat(value, question=turns[0].get("content"), answer=turns[1].get("content"))
    found.original = value
    del found["messages"]
    return found


def bot_entries(document: Any) -> Values:
    """The entries of Botpress's or Watson's export. Any other document has none."""
    for key, entries, form in (("qnas", _botpress, "Botpress"), ("intents", _watson, "Watson")):
        items = document.get(key) if isinstance(document, dict) else None
        if isinstance(items, list) and re.search("'(data|examples)': [{[]", repr(items[:5])):
            for number, item in enumerate(items, 1):
                try:
                    yield from ((number, entry) for entry in entries(item))
                except (LookupError, TypeError, AttributeError, ValueError):
                    yield number, NotText(f"this {form} entry lacks its questions or its answer")


def _botpress(item: Any) -> Iterator[dict[str, Any]]:
    data = item["data"]
    languages = [language for language, texts in data["questions"].items() if texts]
    for language in languages if data.get("enabled", True) else ():
        question, *others = data["questions"][language]
        answer = (data["answers"].get(language) or [""])[0]  # any others say the same
        id = f"{item['id']}/{language}" if languages[1:] else item["id"]
        yield {"id": id, "question": question, "paraphrases": others, "answer": answer}


def _watson(item: Any) -> Iterator[dict[str, Any]]:
    if texts := [example["text"] for example in item["examples"]]:
        yield {"question": texts[0], "paraphrases": texts[1:], "intent": item["intent"]}


def parse_yaml(text: str, name: str) -> tuple[Any, Values | None]:
    """The document, in which every scalar is a text; and its rows if it is Rasa's."""
    import yaml

    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for count, event in enumerate(yaml.parse(text, loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            check_limit(name, depth, MAX_DEPTH, "levels")
            check_limit(name, count, 2 * _MOST_PARTS, "values")
            if isinstance(event, yaml.AliasEvent):  # a few of them can stand for gigabytes
                start: Any = event.start_mark
                raise yaml.MarkedYAMLError(problem="an alias", problem_mark=start)
        root: Any = (reader := loader(text)).get_single_node()
        document = reader.construct_document(root) if root else []
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = mark.line if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0))
        problem = f"the YAML cannot be read ({printable(one_line(cause))})"
        raise InputError(f"{name}, line {line + 1}: {problem}. Fix it.") from None
    if not (isinstance(document, dict) and isinstance(document.get("nlu"), list)):
        return document, None
    nodes = [value for key, value in root.value if key.value == "nlu"][-1].value
    items = zip(nodes, document["nlu"], strict=True)
    return document, (row for node, item in items for row in _rasa(node.start_mark.line + 1, item))


def _rasa(line: int, item: Any) -> Values:
    if isinstance(item, dict) and item.keys() & {"synonym", "regex", "lookup"}:
        return
    examples = item.get("examples") if isinstance(item, dict) and item.get("intent") else None
    if isinstance(examples, list):  # they have metadata, or the bar was left out
        texts = [each.get("text") if isinstance(each, dict) else each for each in examples]
    else:
        lines = [text.strip() for text in str(examples).split("\n") if text.strip()[:1] not in "#"]
        texts = [text[1:] if text.startswith("-") else None for text in lines]
    for text in texts:
        if isinstance(text, str):
            yield line, {"text": _RASA_ENTITY.sub(r"\1", text.strip()), "intent": item["intent"]}
        else:
            yield line, NotText('an intent needs a name, and examples that each start with "- "')


def markdown_entries(text: str, name: str) -> Values:
    """A heading is a question and its body the answer, unless it is a title above questions."""
    from markdown_it import MarkdownIt

    lines = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
    check_limit(name, len(lines), _MOST_PARTS, "lines")
    parser = MarkdownIt("zero").enable(["heading", "lheading", "fence", "code"]).disable("inline")
    headings = []  # each is its level, its text, its first line and that of its body
    for token, inner in pairwise([*parser.parse("\n".join(lines)), None]):
        start, end = (token and token.map) or (0, 0)
        if token and token.type == "fence" and not lines[end - 1].strip().startswith(token.markup):
            raise InputError(f"{name}, line {start + 1}: this code fence is not closed. Close it.")
        if token and inner and token.type == "heading_open":
            headings.append((int(token.tag[1]), inner.content.strip("*_ "), start, end))
    has_only_a_title = len(headings) == 1 and not headings[0][1].endswith(("?", "？"))
    if not headings or (has_only_a_title and re.search(r"(?m)[?？][*_ ]*$", text)):
        advice = "Start each question with ##, or pass --format lines."
        raise InputError(f"{name} has no headings to take as questions. {advice}")
    asking = [heading for heading in headings if heading[1].endswith(("?", "？"))]
    usual = mode(sorted((level for level, *_ in asking or headings), reverse=True))
    # A deeper heading that asks nothing is part of an answer.
    headings = [h for h in headings if h[0] <= usual or h[1].endswith(("?", "？"))]
    for (level, question, start, body), after in pairwise([*headings, (0, "", len(lines), 0)]):
        answer = "\n".join(lines[body : after[2]]).strip()
        if found := re.fullmatch(r"(intent|synonym|regex|lookup):(\S.*)", question):  # Rasa 1's
            yield from _rasa(start + 1, {found[1]: found[2], "examples": answer})
        elif level >= min(usual, after[0]):
            yield start + 1, {"question": question, "answer": answer}
