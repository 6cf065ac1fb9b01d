import type { ComponentProps } from "react";
import { Facts } from "./layout.js";

/** Facts side by side, at the head of a page. */
export function Summary({ pairs }: ComponentProps<typeof Facts>) {
  return (
    <div className="card summary">
      <Facts pairs={pairs} />
    </div>
  );
}
