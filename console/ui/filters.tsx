// Controls whose value is a parameter of the URL.
import { useEffect, useState } from "react";
import { linkWith, setFilter, useRoute } from "../state/route.js";

const TYPING_MS = 250;

export type Options = [value: string, name: string][];

export function TextFilter({ param, name }: { param: string; name: string }) {
  const applied = useRoute().params[param] ?? "";
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      setFilter({ [param]: typed });
      setTyped(undefined);
    }, TYPING_MS);
    return () => clearTimeout(timer);
  }, [param, typed]);
  return (
    <input
      type="search"
      aria-label={name}
      placeholder={name}
      value={typed ?? applied}
      onChange={({ target }) => setTyped(target.value)}
    />
  );
}

export function SelectFilter({
  param,
  name,
  options,
  usual = "",
}: {
  param: string;
  name: string;
  options: Options;
  usual?: string;
}) {
  const value = useRoute().params[param] ?? usual;
  const all: Options = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return (
    <select aria-label={name} value={value} onChange={({ target }) => setFilter({ [param]: target.value })}>
      {all.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** The first option is the default. */
export function Tabs({ param, name, options }: { param: string; name: string; options: Options }) {
  const value = useRoute().params[param] ?? options[0]?.[0];
  return (
    <nav className="tabs" aria-label={name}>
      {options.map(([option, text]) => (
        <a
          key={option}
          aria-current={option === value}
          href={linkWith({ [param]: option, page: undefined, before: undefined })}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** Whether any of `texts` holds what was typed, whatever the case or the width of the characters. */
export function matches(typed: string | undefined, ...texts: (string | undefined)[]): boolean {
  const fold = (text: string) => text.normalize("NFKC").toLowerCase();
  const wanted = fold(typed ?? "").trim();
  return wanted === "" || texts.some((text) => text && fold(text).includes(wanted));
}
