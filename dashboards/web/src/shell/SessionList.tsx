// Open sessions, then recent ones, with search and a filter.

import { CloudOff, Columns2, Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import { MergeRemarks } from "../changes/MergeNotices";
import { Tally } from "../content/Diff";
import { needsYou, useDaemon, usePeers } from "../state/daemon";
import { useLayout } from "../state/layout";
import { useNavigation } from "../state/navigation";
import { useOutbox } from "../state/outbox";
import { usePlaceOf } from "../state/places";
import { useSearch } from "../state/search";
import { attempt } from "../state/toasts";
import { Choice } from "../ui/Choice";
import { BriefCost } from "../ui/Cost";
import { colourOf, Dot, stateOf } from "../ui/Dot";
import { ago, sentence } from "../ui/format";
import { isComposing, moveFocusWithArrows } from "../ui/keys";
import { IconButton, Loaded, Segments, Skeleton, Spinner } from "../ui/parts";
import type { Row } from "../wire/types";
import { OfflineMachines } from "./OfflineMachines";
import { openRow } from "./sessionCommands";
import { WaitRemark } from "./WaitRemark";
import { Welcome } from "./Welcome";

const RECENTS_AT_ONCE = 30;

const FILTERS = {
  All: () => true,
  "Needs you": needsYou,
  Working: (row: Row) => row.state === "working" || row.state === "background",
};

export function SessionList(): ReactNode {
  const [query, setQuery] = useState("");
  const [filter, setFilter] = useState<keyof typeof FILTERS>("All");
  const [limit, setLimit] = useState(RECENTS_AT_ONCE);
  const rows = useDaemon((daemon) => daemon.rows);
  const phone = useNavigation((navigation) => navigation.phone);
  const panes = useLayout((layout) => layout.panes);
  const [chosen, setChosen] = useState("");
  const peers = usePeers();
  const machine = peers.find((name) => name === chosen);
  const { open: running, recent: stopped, listing } = useSearch(query, limit, machine);
  const placeOf = usePlaceOf(stopped);
  const isSearching = query !== "" && listing.isStale && !listing.error;

  const paneOf = (row: Row): number => (phone ? -1 : panes.findIndex(({ key }) => key === row.key));
  const rank = (row: Row): number => {
    return paneOf(row) >= 0 ? paneOf(row) : panes.length + Number(!needsYou(row));
  };
  // Sort by start time, so that a row stays under the pointer while other sessions work.
  const open = [...running, ...stopped.filter((it) => paneOf(it) >= 0)]
    .filter(FILTERS[filter])
    .sort((a, b) => rank(a) - rank(b) || b.startedAt - a.startedAt || compare(a.key, b.key));
  const earlier = stopped.filter((row) => paneOf(row) < 0);
  const list = (label: string, shown: Row[], none: string): ReactNode =>
    shown.length === 0 ? (
      <p className="none">{isSearching ? "Searching…" : query ? "Nothing matches." : none}</p>
    ) : (
      <ul aria-label={label}>
        {shown.map((row) => (
          <SessionRow
            key={row.key ?? row.resumeId}
            row={row}
            pane={paneOf(row)}
            place={placeOf({ ...row, machine: undefined })}
          />
        ))}
      </ul>
    );

  const isBlank =
    !query && peers.length === 0 && rows?.length === 0 && listing.data && stopped.length === 0;
  if (phone && isBlank) return <Welcome />;
  return (
    <div
      className="session-browser"
      role="presentation"
      onKeyDown={(event) => moveFocusWithArrows(event, "input, .listed > :first-child")}
    >
      <label className="search">
        <Search />
        <input
          type="search"
          aria-label="Search sessions"
          placeholder="Search"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
          onKeyDown={(event) => {
            const [first] = [...open, ...earlier];
            if (event.key !== "Enter" || isComposing(event) || !query || !first || phone) return;
            event.preventDefault();
            attempt(openRow(first, false));
          }}
        />
      </label>
      <Segments
        options={Object.keys(FILTERS) as (keyof typeof FILTERS)[]}
        chosen={filter}
        onChange={setFilter}
      />
      <div className="session-list">
        <h2 className="eyebrow">Open</h2>
        {rows ? list("Open sessions", open, "None just now.") : <Skeleton />}
        <OfflineMachines />
        {filter === "All" && (
          <>
            <div className="recent-head">
              <h2 className="eyebrow">Recent</h2>
              {peers.length > 0 && (
                <Choice
                  label="Recent sessions of"
                  value={machine}
                  options={["", ...peers].map((value) => ({
                    value,
                    name: value || "This machine",
                  }))}
                  onChange={setChosen}
                />
              )}
            </div>
            <Loaded query={listing}>
              {() => list("Recent sessions", earlier, "Stopped sessions appear here.")}
            </Loaded>
            {listing.data?.sessions.length === limit && (
              <button type="button" className="more" onClick={() => setLimit(limit * 3)}>
                Show more
              </button>
            )}
          </>
        )}
      </div>
    </div>
  );
}

const compare = (a = "", b = ""): number => a.localeCompare(b);

function SessionRow({ row, pane, place }: { row: Row; pane: number; place: string }): ReactNode {
  const isFocused = useLayout((layout) => pane >= 0 && layout.focused === row.key);
  const [opening, setOpening] = useState(false);
  const unsent = useOutbox(({ prompts }) => prompts.filter(({ key }) => key === row.key).length);
  const offline = useDaemon((daemon) => daemon.connection !== "online");
  const open = (beside: boolean): void => {
    if (opening) return;
    setOpening(!row.key);
    attempt(openRow(row, beside).finally(() => setOpening(false)));
  };
  return (
    <li className="listed" data-state={colourOf(row)} data-offline={row.offline}>
      <button
        type="button"
        aria-current={isFocused}
        title={row.cwd}
        onClick={(event) => open(event.metaKey || event.ctrlKey || event.shiftKey)}
      >
        {opening ? <Spinner /> : row.offline ? <CloudOff /> : <Dot row={row} />}
        <span className="listed-head">
          <span className="listed-title clipped">{row.title}</span>
          {pane >= 0 && <kbd aria-label={`in pane ${pane + 1}`}>{pane + 1}</kbd>}
          <BriefCost row={row} />
        </span>
        <small className="clipped">
          {needsYou(row) && <strong aria-hidden>{sentence(stateOf(row))} · </strong>}
          {offline && unsent > 0 && <strong>{unsent} unsent · </strong>}
          {row.machine && <span className="machine">{row.machine}</span>}
          {row.offline && !needsYou(row) && "Offline · "}
          {place}
        </small>
        <span className="listed-facts">
          {row.changes && <Tally {...row.changes} />}
          <time>{ago(row.lastActiveAt)}</time>
        </span>
        <WaitRemark row={row} />
        <MergeRemarks row={row} />
        {row.matchingLine && <small className="matching-line clipped">{row.matchingLine}</small>}
      </button>
      {pane < 0 && (
        <IconButton icon={Columns2} label="Open in a new pane" onClick={() => open(true)} />
      )}
    </li>
  );
}
