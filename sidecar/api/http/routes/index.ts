import { a2aRoutes } from "../../a2a/routes.js";
import { mcpRoutes } from "../../mcp/routes.js";
import type { RouteModule } from "../api.js";
import { agentRoutes } from "./agents.js";
import { callRoutes } from "./calls.js";
import { consoleRoutes } from "./console.js";
import { controlRoutes } from "./controls.js";
import { explainRoutes } from "./explain.js";
import { healthRoutes } from "./health.js";
import { observeRoutes } from "./observe.js";
import { reportRoutes } from "./reports.js";
import { runRoutes } from "./runs.js";
import { scheduleRoutes } from "./schedules.js";
import { taskRoutes } from "./tasks.js";
import { workflowRoutes } from "./workflows.js";

export const ROUTES: RouteModule[] = [
  // One line for each file.
  a2aRoutes,
  agentRoutes,
  callRoutes,
  consoleRoutes,
  controlRoutes,
  explainRoutes,
  healthRoutes,
  mcpRoutes,
  observeRoutes,
  reportRoutes,
  runRoutes,
  scheduleRoutes,
  taskRoutes,
  workflowRoutes,
];
