import type { Chores } from "../chores.js";
import type { Context } from "../context.js";
import { Backlog } from "./backlog.js";
import { Placement } from "./placement.js";
import { Standby } from "./standby.js";
import { Submissions } from "./submissions.js";
import { Sweep } from "./sweep.js";
import { handleTaskChores } from "./task-chores.js";
import { Watch } from "./watch.js";
import { WritePool } from "./write-pool.js";

/** The parts of task handling that every sidecar has, with or without an agent. */
export class TaskServices {
  readonly backlog: Backlog;
  readonly placement: Placement;
  readonly watch: Watch;
  readonly submissions: Submissions;
  readonly sweep: Sweep;
  readonly standby: Standby;

  constructor(context: Context, chores: Chores) {
    this.backlog = new Backlog(context);
    this.placement = new Placement(context, this.backlog);
    this.watch = new Watch(context, this.backlog);
    this.submissions = new Submissions(context, this.placement, this.backlog, this.watch);
    this.sweep = new Sweep(context, chores, this.backlog, this.placement);
    this.standby = new Standby(context, chores);
    context.store.writer.detour = new WritePool(context, this.backlog);
    handleTaskChores(context, chores, this.placement);
  }
}
