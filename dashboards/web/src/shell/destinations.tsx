// The screens other than the sessions, such as the inbox. The desktop layout shows one as a sheet,
// and a phone as a tab.

import {
  Activity,
  Inbox as InboxIcon,
  type LucideIcon,
  Newspaper,
  Settings as Gear,
} from "lucide-react";
import type { ReactNode } from "react";
import { Digest } from "../digest/Digest";
import { Inbox, useInboxCount } from "../screens/Inbox";
import { Operations } from "../screens/Operations";
import { Settings } from "../screens/Settings";
import { useDaemon } from "../state/daemon";
import { type Screen, showScreen, useNavigation } from "../state/navigation";

export const SCREENS: Record<Screen, { title: string; Icon: LucideIcon; Body(): ReactNode }> = {
  inbox: { title: "Inbox", Icon: InboxIcon, Body: Inbox },
  digest: { title: "Digest", Icon: Newspaper, Body: Digest },
  operations: { title: "Operations", Icon: Activity, Body: Operations },
  settings: { title: "Settings", Icon: Gear, Body: Settings },
};

export function Destinations(): ReactNode {
  const current = useNavigation((navigation) => navigation.screen);
  const waiting = useInboxCount();
  const upgrade = useDaemon((daemon) => daemon.upgrade?.pendingBuild);
  return (Object.keys(SCREENS) as Screen[]).map((screen) => {
    const { title, Icon } = SCREENS[screen];
    return (
      <button
        type="button"
        key={screen}
        className="destination"
        aria-current={screen === current}
        onClick={() => showScreen(screen)}
      >
        <Icon />
        <span>{title}</span>
        {screen === "inbox" && waiting > 0 && <span className="badge">{waiting}</span>}
        {screen === "operations" && upgrade && <span className="badge calm">New</span>}
      </button>
    );
  });
}
