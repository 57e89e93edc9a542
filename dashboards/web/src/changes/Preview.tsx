import type { ReactNode } from "react";
import type { Query } from "../state/query";
import { Loaded, Message } from "../ui/parts";

/** Shows what an action would do, or else why the daemon refuses it. */
export function Preview<T>(props: { query: Query<T>; children(data: T): ReactNode }): ReactNode {
  const { query, children } = props;
  return (
    <>
      <Loaded query={query}>{children}</Loaded>
      {query.error && (
        <button type="button" className="button" onClick={query.reload}>
          Try again
        </button>
      )}
    </>
  );
}

/** The daemon's warnings and notes about what the action would do. */
export function Remarks({ remarks }: { remarks: string[] }): ReactNode {
  return remarks.map((remark, place) => (
    <p key={place} className="aside">
      <Message text={remark} />
    </p>
  ));
}
