/** An expression as a workflow writes it. */
export const $ = (expression) => `\${${expression}}`;

export const statesOf = async (run) =>
  Object.fromEntries((await run.inspect()).steps.map(({ name, state }) => [name, state]));
