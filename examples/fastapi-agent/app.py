"""A FastAPI application that is an agent too. With a mesh up:

uvicorn app:app --app-dir examples/fastapi-agent
agent-reach call ticket.create '{"title": "打印机坏了", "urgent": true}'
curl http://127.0.0.1:8000/tickets
"""

from fastapi import FastAPI
from pydantic import BaseModel, Field

from agent_reach import Agent, AsyncContext

agent = Agent("helpdesk:support")
app = FastAPI(lifespan=agent.lifespan)


class NewTicket(BaseModel):
    title: str = Field(min_length=1)
    urgent: bool = False


class Ticket(NewTicket):
    number: int


# A real service keeps these in a database, with a unique index on the key.
tickets: dict[tuple[str, str], Ticket] = {}


@agent.capability("ticket.create", idempotent=True)
async def create_ticket(new: NewTicket, ctx: AsyncContext) -> Ticket:
    """Opens a ticket. A repeated attempt finds the one that the first opened."""
    key = (ctx.envelope.tenant, ctx.envelope.idempotency_key)
    return tickets.setdefault(key, Ticket(number=len(tickets) + 1, **new.model_dump()))


# One function can be both a route and a capability.
@app.get("/tickets")
@agent.capability("ticket.list", idempotent=True)
async def list_tickets() -> list[Ticket]:
    """Lists the open tickets."""
    return list(tickets.values())


@app.post("/tickets", status_code=202)
async def submit_ticket(new: NewTicket) -> dict[str, str]:
    """A route can send work to any agent of the mesh."""
    task = await agent.mesh.submit("ticket.create", new, priority="high" if new.urgent else "normal")
    return {"task": task.id}
