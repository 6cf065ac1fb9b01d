from math import ceil

from agent_reach import Agent, AsyncContext

CHUNKS = 16
agent = Agent()


@agent.capability("python.echo")
def echo(records: list[dict], note: str):
    return {"records": records, "note": note}


@agent.capability("python.deal")
async def deal(records: list[dict], note: str, ctx: AsyncContext):
    for at in range(CHUNKS):
        await ctx.emit({"records": records[ceil(at * len(records) / CHUNKS) : ceil((at + 1) * len(records) / CHUNKS)]})
    return {"note": note}


agent.run()
