import { ChevronLeft, MessagesSquare, Plus } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Session } from "../conversation/Session";
import { leaveSession, openDialog, showScreen, useNavigation } from "../state/navigation";
import { ErrorBoundary, IconButton } from "../ui/parts";
import { Connection } from "./Connection";
import { Destinations, SCREENS } from "./destinations";
import { SessionList } from "./SessionList";
import { Usage } from "./Usage";

export function Phone(): ReactNode {
  const session = useNavigation((navigation) => navigation.session);
  const screen = useNavigation((navigation) => navigation.screen);
  const tab = screen && SCREENS[screen];
  useEffect(fitAboveKeyboard, []);
  const back = <IconButton icon={ChevronLeft} label="Back" onClick={leaveSession} />;

  if (session) {
    return (
      <main className="phone">
        <h1 className="unseen">canopy</h1>
        <Connection />
        <section key={session} className="pane" aria-label="Session">
          <ErrorBoundary>
            <Session sessionKey={session} before={back} />
          </ErrorBoundary>
        </section>
      </main>
    );
  }
  return (
    <div className="phone">
      <main>
        <Connection />
        <header className="tab-head">
          <h1>{tab?.title ?? "Sessions"}</h1>
          {!tab && (
            <IconButton
              className="round send"
              icon={Plus}
              label="New session"
              onClick={() => openDialog({ kind: "launcher" })}
            />
          )}
        </header>
        {tab ? (
          <div key={screen} className="screen" tabIndex={0}>
            <ErrorBoundary>
              <tab.Body />
            </ErrorBoundary>
          </div>
        ) : (
          <>
            <SessionList />
            <Usage />
          </>
        )}
      </main>
      <nav className="tabs" aria-label="Screens">
        <button
          type="button"
          className="destination"
          aria-current={!screen}
          onClick={() => showScreen()}
        >
          <MessagesSquare />
          <span>Sessions</span>
        </button>
        <Destinations />
      </nav>
    </div>
  );
}

/** Safari lays its keyboard over the page, where others make the page shorter. */
function fitAboveKeyboard(): () => void {
  const { style } = document.documentElement;
  const fit = (): void => {
    if (visualViewport?.scale !== 1) return;
    style.setProperty("--visible-height", `${visualViewport.height}px`);
    scrollTo(0, 0);
  };
  visualViewport?.addEventListener("resize", fit);
  return () => {
    visualViewport?.removeEventListener("resize", fit);
    style.removeProperty("--visible-height");
  };
}
