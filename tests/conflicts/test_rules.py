"""Each kind of conflict, beside the rewordings that a cruder rule would refuse."""

import pytest

from sba_infer.conflicts import KINDS, decide

CONFLICTS = {
    "number": """
        wire $2500 to the landlord | wire $250 to the landlord
        a table for two tonight | a table for six tonight
        steep it for 4 minutes | steep it for 4 hours
        the lens costs 90 euros | the lens costs 90 dollars
        store it at -18 degrees | store it at 18 degrees
        add 1.5 cups of stock | add 15 cups of stock
        wake me at 6:30 | wake me at 6:45
        the causes of World War I | the causes of World War II
        押金是两千元 | 押金是两百元
        一次服用十毫升 | 一次服用十升
        零下八度怎么启动 | 八度怎么启动
    """,
    "date": """
        is the pool open on Tuesday | is the pool open on Thursday
        invoices from next month | invoices from last month
        the bill for June | the bill for July
        周三能取货吗 | 周五能取货吗
        上午送到可以吗 | 晚上送到可以吗
    """,
    "code": """
        a book on F# for beginners | a book on C# for beginners
        a compiler for C | a compiler for C++
        the dryer shows F21 | the dryer shows F12
        loop while i < n | loop while i > n
        what does == do | what does === do
        serve the site over HTTP | serve the site over HTTPS
        a case for the Pixel 8 | a case for the Pixel 8 Pro
        donors with blood type B+ | donors with blood type B-
    """,
    "name": """
        do you deliver to Slovakia | do you deliver to Slovenia
        a room at the Velmora Inn | a room at the Castavel Inn
        how do i configure kubrix | how do i configure zentara
        How do I read a file in Go? | How do I read a file in Rust?
        山西有哪些景点 | 陕西有哪些景点
        把合同发给李明 | 把合同发给李敏
        去卡萨布兰卡需要签证吗 | 去约翰内斯堡需要签证吗
    """,
    "negation": """
        the voucher works online | the voucher doesn't work online
        tea with milk | tea without milk
        I got the reminder | I never got the reminder
        这款支持快充 | 这款不支持快充
        已发货的订单怎么改地址 | 未发货的订单怎么改地址
    """,
    "opposite": """
        enable dark mode | disable dark mode
        turn the heating on | turn the heating off
        how do I archive a chat | how do I unarchive a chat
        the minimum age to hire a van | the maximum age to hire a van
        my verdict: 👍 | my verdict: 👎
        怎么开通自动续费 | 怎么关闭自动续费
        怎么把字体调大 | 怎么把字体调小
    """,
    "swap": """
        trains from York to Leeds | trains from Leeds to York
        trains from San Jose to New York | trains from New York to San Jose
        convert png to jpg | convert jpg to png
        does Tom owe Ann money | does Ann owe Tom money
        what is 10-4 | what is 4-10
        西安到兰州的火车 | 兰州到西安的火车
        西安到兰州的火车 | 兰州去西安的火车
        老师表扬了学生 | 学生表扬了老师
    """,
    "word": """
        can I bring my dog on the ferry | can I bring my bicycle on the ferry
        how do I change my password | how do I change my username
        when does the museum open | where does the museum open
        how did the poet die | where did the poet die
        孕妇能吃黄瓜吗 | 孕妇能吃南瓜吗
    """,
    "template": """
        Sent by the night desk of the harbour office, do not reply. Where can I moor a yacht? | \
Sent by the night desk of the harbour office, do not reply. Is the fuel dock staffed?
    """,
}

REWORDINGS = """
    wire one thousand dollars | wire $1k
    it costs £500 | it costs 500 pounds
    wait half an hour | wait 30 minutes
    add 0.5 kg of flour | add 500 g of flour
    add 1/2 cup of oil | add half a cup of oil
    call me at 3pm | call me at 15:00
    due on 2031-03-05 | due on March 5, 2031
    iPhone15 battery life | iPhone 15 battery life
    how do I cancle my bookign | how do I cancel my booking
    what is the wether in Leeds | what is the weather in Leeds
    hotels in Philadelphia | hotels in Philadelpia
    How To Renew My Permit | how to renew my permit
    Hi, how do I renew my permit please? Thanks! | how can I renew my permit
    where do I buy a ticket | where do I purchase a ticket
    a visa for the USA | a visa for the United States
    trains from York to Leeds | trains to Leeds from York
    the difference between tea and coffee | the difference between coffee and tea
    the guide praised the cook | the cook earned praise from the guide
    I forgot my PIN | How do I reset my PIN?
    where do I change my address | how do I change my address
    can I pay by card | can I pay by credit card
    Tom called Ann | Ann was called by Tom
    is it open or not | is it open
    the screen is not responsive | the screen is unresponsive
    why is my payment not working | why is my payment failing
    押金是两千元 | 押金是2000块
    两点半出发 | 2:30出发
    一米八的床垫 | 1.8米的床垫
    星期三能取货吗 | 周三能取货吗
    能不能改地址 | 可以改地址吗
    怎麼修改密碼 | 如何更改密码
    怎么申请退宽 | 怎么申请退款
    猫和狗的区别 | 狗和猫的区别
    怎么开发票 | 发票怎么开
    收不到验证码怎么办 | 没收到验证码怎么办
    西红柿怎么保存 | 番茄怎么保存
"""

# One text says more, which is no conflict, but a row that must not be deleted for the other.
ADDITIONS = """
    cancel my order | cancel my order 5531
    cheap hotels | cheap hotels in Porto
    how do I clean a jacket | how do I clean a leather jacket
    今天的汇率 | 今天的日元汇率
"""


def pairs(lines):
    return [tuple(line.strip().split(" | ")) for line in lines.strip().splitlines()]


def conflict(a, b, checks=KINDS, strict=False):
    return decide([a], [b], [1], 0, checks, strict)[1][0]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_found_and_can_be_switched_off(kind):
    others = tuple(other for other in KINDS if other != kind)
    for a, b in pairs(CONFLICTS[kind]):
        assert getattr(conflict(a, b), "kind", None) == kind, (a, b)
        assert conflict(a, b, (kind,)), (a, b)
        assert conflict(a, b, strict=True), (a, b)
        assert getattr(conflict(a, b, others), "kind", None) != kind, (a, b)


def test_rewordings_are_no_conflict():
    assert [(pair, str(conflict(*pair))) for pair in pairs(REWORDINGS) if conflict(*pair)] == []


@pytest.mark.parametrize(("a", "b"), pairs(ADDITIONS))
def test_an_addition_conflicts_only_in_the_strict_form(a, b):
    assert conflict(a, b) is None
    found = conflict(a, b, strict=True)
    assert not found.a
    assert found.b in b


def test_the_strict_form_finds_a_swap_around_other_small_words():
    assert conflict("trains York to Leeds", "trains Leeds for York", strict=True).kind == "swap"


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        (
            "flights from Oslo to Cape Town",
            "flights from Cape Town to Oslo",
            "swap: Oslo, Cape Town",
        ),
        ("Fit a KX-310 filter", "Fit a KX-301 filter", "code: KX-310, KX-301"),
        ("🙂 每次５毫克", "🙂 每次５克", "number: ５毫克, ５克"),
        ("the lift works", "the lift never works", "negation: never"),
    ],
)
def test_a_conflict_quotes_the_words_as_they_were_typed(a, b, said):
    assert str(conflict(a, b)) == said
