"""Functions as people write them, called through the mesh."""

import functools
import math
import random
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agent_reach import Agent, AgentError, AsyncContext, Context, InvalidInputError, Payload

agent = Agent("函数:测试", capacity=7, description="Plain functions")


class Customer(BaseModel):
    name: str


class CustomerRow(Customer):
    password: str


@dataclass
class Order:
    customer: Customer
    day: date
    price: Decimal


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@agent.capability("工单创建", constraints=["title_length<=10"], idempotent=True, timeout=timedelta(minutes=2))
def create(title: str, level: Literal["低", "高"] = "低") -> dict[str, str]:
    """创建工单。"""
    return {"标题": title, "级别": level}


@agent.capability
def echo(value: Payload[object]):
    return value


@agent.capability
async def order(placed: Order) -> Customer:
    return CustomerRow(name=f"{placed.customer.name} {placed.day.year} {placed.price * 3}", password="secret")


@agent.capability("Mixed.Case/名")
def awkward(json, /, _id: int, *, model_config: "list[Customer]" = (), **rest):
    return [json, _id, [customer.name for customer in model_config], rest]


@agent.capability
def when(at: datetime, word: Annotated[str, Field(pattern=r"^\w+$")] = "a", days: int = Field(1, gt=0)) -> datetime:
    return at + timedelta(days=days)


@agent.capability
@logged
async def wrapped(ctx: AsyncContext, times: int = 2):
    return [ctx.envelope.capability] * times


@agent.capability
def badly(how: str) -> int | float:
    if how == "exit":
        sys.exit(3)
    if how == "next":
        next(iter([]))
    return math.nan if how == "nan" else how


@agent.capability
def unsendable(nan: bool):
    return {"value": math.nan if nan else object()}


agent.capability(math.sqrt)


@pytest.fixture(scope="module", autouse=True)
def running(mesh):
    with agent:
        yield


def test_the_card_comes_from_the_hints_and_the_docstring(mesh):
    card = next(card for card in mesh.agents() if card["agent_id"] == agent.id)
    offer = card["capabilities"][0]
    assert (card["capacity"], card["description"]) == (7, "Plain functions")
    assert (offer["name"], offer["description"], offer["timeout_ms"]) == ("工单创建", "创建工单。", 120_000)
    assert offer["input_schema"] == {
        "type": "object",
        "properties": {"title": {"type": "string"}, "level": {"type": "string", "enum": ["低", "高"], "default": "低"}},
        "required": ["title"],
        "additionalProperties": False,
    }
    assert offer["output_schema"] == {"type": "object", "additionalProperties": {"type": "string"}}


def test_a_function_is_called_by_its_fields_and_stays_a_function(mesh):
    assert (
        mesh.call("工单创建", {"title": "打印机坏了"}) == create("打印机坏了") == {"标题": "打印机坏了", "级别": "低"}
    )
    assert mesh.call("sqrt", {"x": 9}) == 3


@pytest.mark.parametrize(
    ("payload", "field"), [({"title": "a", "level": 1}, "level"), ({"title": "a", "levle": "高"}, "levle")]
)
def test_bad_input_names_the_field(mesh, payload, field):
    with pytest.raises(InvalidInputError, match=field):
        mesh.call("工单创建", payload)


def test_values_arrive_unchanged(mesh):
    rng = random.Random(8)
    leaves = [
        None,
        True,
        0,
        -1.5,
        1e300,
        2**63 - 1,
        -(2**63),
        10**30,
        "",
        "你好😀",
        "a\u2028b\x85\r\n\0",
        '"\\',
        "\ud83d",
    ]

    def value(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return items if rng.random() < 0.5 else {f"键{at}": item for at, item in enumerate(items)}

    for payload in [*leaves, *(value(4) for _ in range(30)), "汉" * 1_000_000]:
        assert mesh.call("echo", payload) == payload


def test_a_lone_model_takes_the_payload_and_the_result_goes_as_its_declared_type(mesh):
    placed = Order(Customer(name="林"), date(2027, 1, 2), Decimal("0.10"))
    assert mesh.call("order", placed) == {"name": "林 2027 0.30"}


def test_parameters_of_every_kind(mesh):
    payload = {"json": 1, "_id": 2, "model_config": [{"name": "a"}], "more": 3}
    assert mesh.call("mixed.case/名", payload) == [1, 2, ["a"], {"more": 3}]
    assert mesh.call("wrapped") == ["wrapped", "wrapped"]


def test_the_schema_admits_what_the_function_would_take(mesh):
    assert mesh.call("when", {"at": datetime(2027, 1, 2, 3, 4), "word": "汉字"}) == "2027-01-03T03:04:00"
    for bad, field in [({"word": "a b"}, "word"), ({"days": 0}, "days")]:
        with pytest.raises(InvalidInputError, match=field):
            mesh.call("when", {"at": "2027-01-02T03:04:00Z", **bad})


@pytest.mark.parametrize(
    ("capability", "payload", "said"),
    [
        ("badly", {"how": "text"}, "does not fit its return type"),
        ("badly", {"how": "nan"}, "cannot be sent as JSON"),
        ("unsendable", {"nan": True}, "cannot be sent as JSON"),
        ("unsendable", {"nan": False}, "cannot be sent as JSON"),
    ],
)
def test_a_bad_result_is_the_agents_fault_and_is_not_retried(mesh, capability, payload, said):
    with pytest.raises(AgentError, match=said) as raised:
        mesh.call(capability, payload)
    assert not raised.value.retryable
    mesh.call("sqrt", {"x": 1})


@pytest.mark.parametrize(("how", "said"), [("exit", "SystemExit"), ("next", "StopIteration")])
def test_no_exception_takes_the_agent_down(mesh, how, said):
    with pytest.raises(AgentError, match=said):
        mesh.call("badly", {"how": how})
    assert mesh.call("sqrt", {"x": 4}) == 2


def test_mistakes_show_where_the_function_is_declared():
    class Opaque:
        pass

    async def blocking(ctx: Context): ...
    def opaque(thing: Opaque): ...
    def unknown(thing: "Missing"): ...  # noqa: F821
    def crowded(whole: Payload[int], other: int): ...

    other = Agent("other")
    for function, said in [
        (blocking, "annotate ctx as AsyncContext"),
        (opaque, "JSON cannot carry"),
        (unknown, "Missing"),
        (crowded, "beside others"),
        (lambda: 1, "no name"),
    ]:
        with pytest.raises(TypeError, match=said):
            other.capability(function)
    other.capability(echo)
    with pytest.raises(ValueError, match="twice"):
        other.capability(echo, name="ECHO")
    with pytest.raises(RuntimeError, match="too late"):
        agent.capability(echo, name="late")
