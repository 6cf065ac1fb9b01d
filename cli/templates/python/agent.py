from agent_reach import Agent, Context

agent = Agent("__AGENT_ID__")


# The parameters are the payload's fields, and their hints are its schema. `async def` works too.
@agent.capability(idempotent=True)
def greet(name: str) -> dict[str, str]:
    """Greets someone by name."""
    return {"text": f"Hello, {name}"}


@agent.capability
def greet_all(names: list[str], ctx: Context) -> list[str]:
    """Greets several people, through whichever agent offers `greet`."""
    return [ctx.call("greet", {"name": name})["text"] for name in names]


if __name__ == "__main__":
    agent.run()
