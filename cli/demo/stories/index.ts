import type { Story } from "../story.js";
import { priority } from "./priority.js";
import { registryOutage } from "./registry-outage.js";
import { routing } from "./routing.js";
import { takeover } from "./takeover.js";
import { workflow } from "./workflow.js";

/** In the order of telling. Agents stay up, so a story may call those of an earlier one. */
export const STORIES: Story[] = [routing, priority, takeover, workflow, registryOutage];
