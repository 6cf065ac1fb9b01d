import { Payload } from "../../ui/payload.js";

const PROSE_LENGTH = 2000;

/** A question for a person: prose if it is a short string, and JSON otherwise. */
export const Prompt = ({ value }: { value: unknown }) =>
  typeof value === "string" && value.length < PROSE_LENGTH ? (
    <p className="prose">{value}</p>
  ) : (
    <Payload value={value} />
  );
