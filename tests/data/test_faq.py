"""An FAQ as people keep it, and as other tools export it."""

import io
import json

import pytest

from sba_infer.data import ReadOptions, read_classes
from sba_infer.data.records import write_records
from sba_infer.data.supervision import read_supervision
from sba_infer.errors import InputError

PHRASINGS = {
    "Write to us": ["How do I get a refund?", "I want my money back", "refund please"],
    "It is on its way": ["Where is my parcel?", "track my order"],
}
(REFUND, SECOND, THIRD), (PARCEL, TRACK) = PHRASINGS.values()
FORMS = {
    name: form.replace("{A}", "Write to us").replace("{B}", "It is on its way")
    for name, form in {
        "lines in a cell": 'question,similar questions,answer\n{0},"{1}\n{2}",{A}\n{3},{4},{B}\n',
        "marks in a cell": "标准问题,相似问题（选填）,答案\n{0},{1}##{2},{A}\n{3},{4}；,{B}\n",
        "numbered columns": "question,answer,variant 1,variant 2\n{0},{A},{1},{2}\n{3},{B},{4},\n",
        "further questions": "question1,question2,Q3,answer\n{0},{1},{2},{A}\n{3},{4},,{B}\n",
        "unnamed columns": "answer,question,variants,\n{A},{0},{1},{2}\n{B},{3},{4},\n",
        "an unknown name": "faq,相似问,答案\n{0},{1}|{2},{A}\n{3},{4},{B}\n",
        "a row each": "question,answer\n{0},{A}\n{1},{A}\n{2},{A}\n{3},{B}\n{4},{B}\n",
        "from pandas": "question,variants,answer\n{0},\"['{1}', '{2}']\",{A}\n{3},['{4}'],{B}",
        "numbered lines": 'question,variants,answer\n{0},"1. {1}\n2. {2}",{A}\n{3},- {4},{B}\n',
        "placeholders": "question,Alt 1,Alt 2,FAQ answer\n{0},{1},{2},{A}\n{3},{4},N/A,{B}\n",
        "continued rows": "主问题,扩展问,标准答案\n{0},{1},{A}\n,{2},\n{3},{4},{B}\n",
        "bars in the question": "问题,回复内容\n{0}｜{1}｜{2},{A}\n{3}|{4},{B}\n",
        "beside a rating": "question,variants,answer,score\n{0},{1}&&{2},{A},5\n{3},{4},{B},4\n",
        "JSON list": '[{{"question": "{0}", "paraphrases": ["{1}", "{2}"], "answer": "{A}"}},\n'
        '{{"question": "{3}", "paraphrases": ["{4}"], "answer": "{B}"}}]',
        "only a list": '{{"questions": ["{0}", "{1}", "{2}"], "answer": "{A}"}}\n'
        '{{"questions": ["{3}", "{4}"], "answer": "{B}"}}',
    }.items()
}


GROUPS = [(text, answer) for answer, texts in PHRASINGS.items() for text in texts]
RASA = """version: "3.1"
nlu:
- intent: Write to us
  examples: |
    - How do I get a [refund](topic)?
    # seen in May
    - I want my [money]{"entity": "what"} back
    - refund please
- synonym: parcel
  examples: |
    - packet
- intent: It is on its way
  examples:
  - text: Where is my parcel?
    metadata: {mood: calm}
  - text: track my order
"""


def botpress(enabled=True, **languages):
    answers = {language: [answer] for language, answer in languages.items()}
    questions = {language: PHRASINGS[answer] for language, answer in languages.items()}
    data = {"enabled": enabled, "answers": answers, "questions": questions}
    return {"id": "".join(languages.values()), "data": data}


def chat(question, answer, *more):
    turns = zip(
        ["system", *["user", "assistant"] * 2], ["Be kind", question, answer, *more], strict=False
    )
    return json.dumps({"messages": [{"role": r, "content": text} for r, text in turns]}) + "\n"


A, B = PHRASINGS
INTENTS = [
    {"intent": a, "examples": [{"text": t} for t in texts]} for a, texts in PHRASINGS.items()
]
EXPORTS = {
    "Rasa": RASA,
    "Markdown": "---\ntitle: Help\n---\n# Help\n\nRead on.\n\n## Orders\n\n"
    + "".join(f"### {text}\n\n{answer}\n\n" for text, answer in GROUPS),
    "Rasa's Markdown": "## synonym:parcel\n- packet\n\n"
    + "".join(f"## intent:{answer}\n- {text}\n" for text, answer in GROUPS),
    "FastGPT": f"q,a,indexes\n{REFUND},{A},{SECOND},{THIRD}\n{PARCEL},{B}\n{TRACK},{B},\n",
    "FastGPT from Excel": f"q,a,indexes,\n{REFUND},{A},{SECOND},{THIRD},\n{PARCEL},{B},{TRACK},\n",
    "Dify": "".join(chat(*pair) for pair in GROUPS),
    "Botpress": json.dumps({"qnas": [botpress(en=A), botpress(False, fr=A), botpress(en=B)]}),
    "Botpress in two languages": json.dumps({"qnas": [botpress(en=A, fr=B)]}),
    "Watson": json.dumps({"name": "Shop", "intents": INTENTS, "entities": [{"entity": "size"}]}),
}
FILES = {name: form.format(REFUND, SECOND, THIRD, PARCEL, TRACK) for name, form in FORMS.items()}


@pytest.mark.parametrize("form", FILES | EXPORTS)
def test_each_phrasing_is_read_with_its_answer(saved, records, form):
    path = saved((FILES | EXPORTS)[form], "data.md" if form == "Markdown" else "data")
    found = records(path)
    rows = [(text, found.fields(n)) for n, texts in enumerate(found.texts) for text in texts]
    for (text, fields), (phrasing, answer) in zip(rows, GROUPS, strict=True):
        assert text == phrasing
        assert answer in fields.values()
    kind, pairs = read_supervision(path, ReadOptions(), may_be_texts=False)
    assert (kind, [pair[:2] for pair in pairs]) == ("groups", GROUPS)
    if form in EXPORTS:
        assert list(read_classes(path)) == GROUPS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yml", RASA.replace("- synonym", " - synonym"), "line 9: the YAML cannot be read"),
        ("a.yml", RASA.replace("- refund", "refund"), "line 3: an intent needs a name, and exa"),
        ("a.yml", RASA.replace("- intent: It", "- intnet: It"), "line 12: an intent needs a name"),
        ("a.yml", "a: &a [x]\nb: *a\n", r"line 2: .*an alias"),
        ("a.yml", "a:\n- b\n- \x01\n", "line 3: the YAML cannot be read"),
        ("a.md", "## Why?\n\n```\nrun\n\n## How?\n\nSo\n", "line 3: this code fence is not closed"),
        ("a.md", "Why?\nSo\n", "no headings"),
        ("a.md", "# FAQ\n\n**Why?**\nSo\n", "no headings"),
        ("a", chat("a", "b") + chat("a", "b")[:-9], "line 2: this is not valid JSON"),
        ("a", chat("a", "b") + chat(*"abcd"), "line 2: a chat needs one message"),
        ("a", json.dumps({"intents": INTENTS}, indent=1)[:90], "line 7: this is not valid JSON"),
        (
            "a",
            json.dumps({"qnas": [botpress(en=A), {"id": 2}]}),
            "row 2: this Botpress entry lacks",
        ),
    ],
    ids=range(12),
)
def test_a_damaged_export_is_refused_with_its_line(saved, records, name, content, message):
    with pytest.raises(InputError, match=message):
        records(saved(content, name))


def test_a_markdown_answer_keeps_its_code_and_its_subheadings(saved, fields):
    answer = "Run:\n\n```sh\n# as root\nmake\n```\n\n### Notes\n\nIt takes long."
    path = saved(f"# FAQ\n## **How do I build it?**\n{answer}\n\nLicence\n---\nMIT\n")
    assert fields(path) == [
        {"question": "How do I build it?", "answer": answer},
        {"question": "Licence", "answer": "MIT"},
    ]


def test_a_row_with_no_answer_is_not_trained_on_in_silence(saved, caplog):
    read_supervision(saved(EXPORTS["FastGPT"] + "Checked,,,\n"), ReadOptions(), may_be_texts=False)
    assert 'column "a" is empty in 1 row, such as line 5' in caplog.text


def test_a_chat_is_written_again_as_a_chat(saved, records):
    write_records(file := io.BytesIO(), ".jsonl", records(saved(EXPORTS["Dify"])), [0])
    assert file.getvalue().decode() == chat(*GROUPS[0])


def test_with_no_header_a_question_comes_before_its_answer(saved, fields):
    rows = "Is it free?,Never\nI lost my key,Call us\n几点开门？,九点\n"
    assert fields(saved(rows, "a.csv"))[1] == {"question": "I lost my key", "answer": "Call us"}
    for saved_so in (rows.replace("?,", "?, ").replace("y,", "y?, "), f"# May\n# Li, Wu\n{rows}"):
        assert fields(saved(saved_so, "a.csv"))[0] == {"question": "Is it free?", "answer": "Never"}
    for other in (f"Frage,Antwort\n{rows}", "Is it free?,Does it cost?\nHow far?,Is it near?\n"):
        with pytest.raises(InputError, match="several text columns"):
            fields(saved(other, "a.csv"))


@pytest.mark.parametrize("mark", ["、", " / ", ", "])
def test_a_doubtful_mark_separates_only_where_most_cells_have_it(saved, records, mark):
    rows = f'question,variants\nrefund,"money back{mark}repay me"\n'
    assert [*map(len, records(saved(f'{rows}parcel,"track it{mark}late"\n')).texts)] == [3, 3]
    assert [*map(len, records(saved(f"{rows}parcel,track it\n")).texts)] == [2, 2]


def test_a_question_beside_one_phrasing_is_still_a_pair(saved):
    path = saved("标准问,相似问\n退款,退钱\n发票,开票\n")
    assert read_supervision(path, ReadOptions(), may_be_texts=False).kind == "matching pairs"


@pytest.mark.parametrize(
    "content", ["标准问,相似问,label\na,b,0\n", "text,variant,price\na,b|c,3\n"]
)
def test_what_only_looks_like_phrasings_is_carried(saved, records, content):
    assert records(saved(content)).texts == [["a"]]
