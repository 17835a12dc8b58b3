// The page of a diff: the gate's outcome, and each change against its noise.

const VERDICTS = {
  slower: { text: "slower", tone: "bad" },
  more_often: { tone: "bad" },
  faster: { text: "faster", tone: "good" },
  less_often: { tone: "good" },
  vanished: { text: "vanished", tone: "warn" },
  appeared: { text: "appeared", tone: "warn" },
  too_little_data: { text: "too little data", tone: "unknown" },
  unchanged: { text: "within noise", tone: "unknown" },
  no_gpu_time: { text: "no GPU time", tone: "unknown" },
};
const VERDICT_ORDER = Object.keys(VERDICTS);
const WIDEST_CHANGE_PCT = 100;
const LEAST_SPIKES_PCT = 0.5;
const LEAST_THROUGHPUT_CHANGE = 0.1; // in percentage points
const SIDES = ["base", "new"];

const failsGate = (row) => row.gate === "failed";
const isSameOnGpu = (row) => ["unchanged", "no_gpu_time"].includes(row.verdict);
const hasOtherCount = (row) => ["more_often", "less_often"].includes(row.count_verdict);

/** The verdict on a row's time, or on its count if only that changed. */
const mainVerdict = (row) =>
  isSameOnGpu(row) && hasOtherCount(row) ? row.count_verdict : row.verdict;
const verdictRank = (row) => VERDICT_ORDER.indexOf(mainVerdict(row));

/** The rows under a key of all points, each with its `point`. */
const rowsOfPoints = (report, key) =>
  report.points.flatMap((point) => point[key].map((row) => ({ ...row, point })));

const formatChange = orUnknown(
  (percent) => `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%`,
);

/** Those that fail the gate come first, then by verdict, and then by the time at stake. */
function changesOf(report, key) {
  const stake = (row) => Math.abs(row.job_pct ?? 0);
  return rowsOfPoints(report, key).sort(
    (a, b) =>
      passingFirst(failsGate)(a, b) || verdictRank(a) - verdictRank(b) || stake(b) - stake(a),
  );
}

function changeBar(row, widest) {
  if (!known(row.change_pct)) return null;

  const place = (percent) => 50 + 50 * clamp(percent / widest, -1, 1);
  const between = (from, to) => ({ style: `left: ${place(from)}%; right: ${100 - place(to)}%` });
  const noise = known(row.noise_pct) && el("i.noise", between(-row.noise_pct, row.noise_pct));
  const bar = el("i", between(Math.min(row.change_pct, 0), Math.max(row.change_pct, 0)));
  return el(`span.change.${VERDICTS[row.verdict].tone}`, {}, noise, bar);
}

function throughputChange(title, key) {
  const sides = (row) => SIDES.map((side) => row[`${side}_${key}`]);
  const value = (row) => {
    const [base, next] = sides(row);
    return known(base) && known(next) ? next - base : null;
  };

  const sideText = (row, side) => {
    const isBound = row[`${side}_lower_bounds`]?.includes(key);
    return withMark(textIf(isBound, ">"), formatTenths(row[`${side}_${key}`]));
  };
  const cell = (row) => {
    if (!sides(row).some(known)) return UNKNOWN;

    const noise = Math.max(row[`noise_${key}`] ?? Infinity, LEAST_THROUGHPUT_CHANGE);
    const text = SIDES.map((side) => sideText(row, side)).join(" → ");
    return el(Math.abs(value(row)) > noise ? "b" : "span", {}, text);
  };

  return {
    title,
    value,
    cell,
    optional: true,
    help: "Bold where it changed by more than its noise; > marks a lower bound",
  };
}

function noiseCell(row) {
  if (!known(row.noise_pct)) return UNKNOWN;
  return `${textIf(row.noise_from === "instances", "~")}±${formatPercent(row.noise_pct)}`;
}

/** The change of each row against its noise, as numbers and as a bar. */
function changeColumns(rows) {
  const largestPct = largest(rows.map((row) => Math.abs(row.change_pct)));
  const widest = Math.ceil(clamp(largestPct, 5, WIDEST_CHANGE_PCT));

  return [
    field("Change", "change_pct", formatChange),
    field(`−${widest}% to +${widest}%`, "change_pct", null, {
      cell: (row) => changeBar(row, widest),
    }),
    {
      title: "Spikes",
      value: (row) => (Math.abs(row.set_aside_pct) >= LEAST_SPIKES_PCT ? row.set_aside_pct : null),
      format: formatChange,
      optional: true,
      help: "The part of the change that is start-up, or single long instances that chance explains; it does not count",
    },
    field("Noise", "noise_pct", null, { cell: noiseCell }),
  ];
}

function verdictColumn(text) {
  return {
    title: "Verdict",
    value: verdictRank,
    cell: (row) => [
      badge(text(row), VERDICTS[mainVerdict(row)].tone),
      " ",
      failsGate(row) && badge("fails", "bad"),
    ],
    kind: "text",
  };
}

function countText(ratio) {
  const factor = ratio < 1 ? Number(ratio.toPrecision(2)) : ratio.toFixed(ratio < 2 ? 2 : 1);
  return `runs ${factor}× as often`;
}

/** Null if only the row's count is worth a word. */
function timeVerdict(row) {
  if (!isSameOnGpu(row)) return VERDICTS[row.verdict].text;
  if (!hasOtherCount(row) && failsGate(row) && row.job_pct >= 1) return "runs more often";
  if (row.wall_verdict === "slower") return "more wall time";
  return hasOtherCount(row) ? null : VERDICTS[row.verdict].text;
}

const rowVerdict = (row) =>
  [timeVerdict(row), hasOtherCount(row) && countText(row.count_ratio)].filter(Boolean).join(", ");

function wallCell(row) {
  if (!known(row.wall_change_pct)) return UNKNOWN;
  return `${formatTime(row.base_wall_ns)} → ${formatTime(row.new_wall_ns)}`;
}

const WALL_CHANGE = field("Wall", "wall_change_pct", null, {
  cell: wallCell,
  optional: true,
  help: "The mean time from the range's opening to its closing, on the host",
});

function jobCard(report) {
  const rows = rowsOfPoints(report, "job").sort(passingFirst(failsGate));
  const columns = [
    ...paramColumns(report.points),
    nameField("Time", "label"),
    field("Rank", "rank", formatCount, { optional: true }),
    field("Base", "base_ns", formatTime),
    field("New", "new_ns", formatTime),
    ...changeColumns(rows),
    verdictColumn((row) => row.reason),
  ];

  const listed = table("times", columns, rows, { pageRows: 25 });
  return card("Job", "the times that the gate judges; the grey band is the noise", listed);
}

function changeDetails(row) {
  const counts = SIDES.map((side) => [
    `In ${side}`,
    `${formatCount(row[`${side}_count`])} timed in ${plural(row[`${side}_runs`], "run")}`,
  ]);
  return [el("code", {}, row.name ?? rangeName(row)), pairs(counts)];
}

function changeCard(report, key, title, name) {
  const rows = changesOf(report, key);
  const columns = [
    ...paramColumns(report.points),
    name,
    tripleColumn("Grid", "grid"),
    field("Base", "base_mean_ns", formatTime),
    field("New", "new_mean_ns", formatTime),
    ...changeColumns(rows),
    verdictColumn(rowVerdict),
    field("Of job", "job_pct", formatChange, {
      optional: true,
      help: "What the row adds to the job's GPU time, with any change in its count",
    }),
    WALL_CHANGE,
    throughputChange("SM %", "sm_pct"),
    throughputChange("Memory %", "memory_pct"),
    throughputChange("DRAM %", "dram_pct"),
  ];

  const keys = paramKeys(report.points);
  const search = (row) =>
    `${paramsText(row.point, keys)} ${name.value(row)} ${row.name ?? ""} ${rowVerdict(row)}`;
  const listed = table(key, columns, rows, { search, detail: changeDetails, pageRows: 25 });

  const omitted = { [`${key}_left_out`]: sum(report.points, (point) => leftOutCount(point, key)) };
  const single =
    rows.some((row) => row.noise_from === "instances") &&
    "~ from the spread of instances, since a side has a single run. ";
  const counted =
    rows.some(hasOtherCount) &&
    "“As often” is for each instance of the main loop, if the job is judged by that. ";
  const notes = note(single, counted, leftOut(omitted, key));
  return card(title, "GPU time of the mean instance", listed, notes);
}

function verdictTiles(report) {
  const isCut =
    report.points_left_out ||
    report.points.some((point) => point.ranges_left_out || point.kernels_left_out);

  const tile = (title, ...verdicts) => {
    const hasVerdict = (row) => verdicts.includes(mainVerdict(row));
    const count = (key) => sum(report.points, (point) => point[key].filter(hasVerdict).length);
    const ranges = count("ranges");
    const kernels = count("kernels");
    const figure = textIf(isCut, "≥ ") + formatCount(ranges + kernels);
    return [title, figure, `${plural(ranges, "range")}, ${plural(kernels, "kernel")}`];
  };

  return tiles([
    tile("Slower", "slower"),
    tile("Faster", "faster"),
    tile("More or less often", "more_often", "less_often"),
    tile("Within noise", "unchanged"),
    tile("Appeared or vanished", "appeared", "vanished"),
    tile("Not judged", "too_little_data", "no_gpu_time"),
  ]);
}

function gateNotice(report) {
  if (!known(report.passed)) return null;

  const [outcome, tone] = report.passed ? ["Passed", "good"] : ["Failed", "bad"];
  const headline = el("b", {}, `${outcome} the gate of ${report.fail_above_pct}%`);
  return notice(tone, [headline, ...report.failures, leftOut(report, "failures")]);
}

function diffView(report) {
  return [
    gateNotice(report),
    notice("warn", [leftOut(report, "points"), ...report.warnings, leftOut(report, "warnings")]),
    verdictTiles(report),
    jobCard(report),
    changeCard(report, "ranges", "Ranges", RANGE_PATH),
    changeCard(report, "kernels", "Kernels", KERNEL_LABEL),
    codeChangeCards(report),
  ];
}

function diffPage(report) {
  return {
    title: `${report.base} → ${report.new}`,
    facts: [report.points.length > 1 && plural(report.points.length, "point")],
    views: [["Changes", diffView]],
  };
}
