// The process of one role: it starts the role, then runs the methods that the runner asks for.
const [file, parameters] = process.argv.slice(2);
process.on("disconnect", () => process.exit());

const { default: start } = await import(file);
const methods = await start(JSON.parse(parameters));
process.on("message", async ({ method, argument }) => process.send({ result: await methods[method](argument) }));
process.send({});
