import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { MeshFolder } from "../broker/mesh-folder.js";
import manifest from "../package.json" with { type: "json" };
import { messageOf, ReachError } from "../protocol/errors.js";
import { isIdPart } from "../protocol/names.js";
import { cliPath, commandFor, shellWord } from "./mesh/hints.js";
import { plain } from "./output.js";

/** A new agent depends on the copy of this package that wrote it, so the two versions match. */
const packageRoot = (): string => dirname(dirname(cliPath()));

const template = (path: string, name: string): string =>
  readFileSync(join(packageRoot(), "cli/templates", path), "utf8").replace("__AGENT_ID__", name);

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const LANGUAGES = {
  typescript: {
    install: "npm install",
    start: "npm start",
    files: (name: string) => ({
      "agent.ts": template("typescript/agent.ts.txt", name),
      "package.json": json({
        private: true,
        type: "module",
        scripts: { build: "tsc", start: "tsc && node dist/agent.js" },
        dependencies: { "agent-reach": `file:${packageRoot()}`, zod: manifest.dependencies.zod },
        devDependencies: {
          "@types/node": manifest.devDependencies["@types/node"],
          typescript: manifest.devDependencies.typescript,
        },
      }),
      "tsconfig.json": json({
        compilerOptions: {
          target: "es2023",
          module: "nodenext",
          types: ["node"],
          strict: true,
          skipLibCheck: true,
          rootDir: ".",
          outDir: "dist",
        },
      }),
      ".gitignore": "node_modules\ndist\n.agent-reach\n",
    }),
  },
  python: {
    install: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
    start: ".venv/bin/python agent.py",
    files: (name: string) => ({
      "agent.py": template("python/agent.py", name),
      "requirements.txt": `agent-reach @ ${pathToFileURL(join(packageRoot(), "sdk/python"))}\n`,
      ".gitignore": ".venv\n__pycache__\n.agent-reach\n",
    }),
  },
};

/** Writes the files, and returns what to do next. It overwrites nothing. */
export function writeAgent(folder: string, language: keyof typeof LANGUAGES): string {
  const name = basename(resolve(folder));
  if (!isIdPart(name)) {
    const rule = "Use 1 to 64 letters, digits or _ . @ -, as in `agent-reach new greeter`.";
    throw new ReachError("INVALID_INPUT", `"${name}" cannot be an agent's name. ${rule}`);
  }
  const { install, start, files } = LANGUAGES[language];
  const contents = Object.entries(files(name));
  const taken = contents.map(([file]) => join(folder, file)).filter(existsSync);
  if (taken.length > 0) {
    throw new ReachError("CONFLICT", `This would overwrite ${taken.join(", ")}. Choose another folder.`);
  }
  try {
    mkdirSync(folder, { recursive: true });
    for (const [file, text] of contents) writeFileSync(join(folder, file), text, { flag: "wx" });
  } catch (error) {
    throw new ReachError("SETUP", `${folder} cannot be written (${messageOf(error)}). Choose another folder.`);
  }

  const mesh = new MeshFolder();
  const reach = commandFor(mesh.dir);
  return [
    `Wrote ${contents.map(([file]) => file).join(", ")} in ${folder}.`,
    ...(existsSync(mesh.path("pids.json")) ? [] : ["Start a mesh, in a terminal of its own:", `  ${reach} up`]),
    "Run the agent:",
    `  cd ${shellWord(folder)}`,
    `  ${install}`,
    `  REACH_DIR=${shellWord(mesh.dir)} ${start}`,
    "Call it:",
    `  ${reach} call greet '{"name":"Ada"}'`,
  ]
    .map(plain)
    .join("\n");
}
