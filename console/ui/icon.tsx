const PATHS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  agents: "M5 8h14v11H5zM12 8V4M9.5 13v1.5M14.5 13v1.5M2 12v3M22 12v3",
  capabilities: "M4 4h8l9 9-8 8-9-9zM8.5 8.5h.01",
  playground: "M7 4v16l13-8z",
  traces: "M3 5h10M7 10h12M11 15h6M14 20h7",
  tasks: "m3 7 2 2 4-4M3 17l2 2 4-4M13 7h8M13 17h8",
  workflows: "M3 4h6v5H3zM3 15h6v5H3zM16 9.5h6v5h-6zM9 6.5h3.5v11H9M12.5 12H16",
  schedules: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  costs: "M4 20h16M7 16v-5M12 16V5M17 16V8",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  chevron: "m9 6 6 6-6 6",
  light:
    "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5 19 19M5 19l1.5-1.5M17.5 6.5 19 5",
  dark: "M20 14A8 8 0 0 1 10 4a8.2 8.2 0 1 0 10 10z",
  leave: "M10 4H4v16h6M15 8l4 4-4 4M19 12H9",
  warning: "M12 4 2.5 20h19zM12 10v4M12 17h.01",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
