// What is in each session's prompt box. The text is one of the stored inputs. Pictures are too big
// for that store, and are kept in IndexedDB.

import { del, get, set } from "idb-keyval";
import { create } from "zustand";
import { generalStore } from "../storage/database";
import type { Content } from "../wire/types";
import { readInput, useInput, writeInput } from "./inputs";
import { attempt } from "./toasts";

export type Picture = Extract<Content, { type: "image" }>;

export interface Draft {
  text: string;
  pictures: Picture[];
}

const usePictures = create<Record<string, Picture[]>>(() => ({}));
const NO_PICTURES: Picture[] = [];
const otherTabs = new BroadcastChannel("pictures");

export function useDraft(key: string): Draft {
  const text = useInput(`draft ${key}`) ?? "";
  return { text, pictures: usePictures((pictures) => pictures[key] ?? NO_PICTURES) };
}

export function draftOf(key: string): Draft {
  const text = readInput(`draft ${key}`) ?? "";
  return { text, pictures: usePictures.getState()[key] ?? NO_PICTURES };
}

export function isEmptyDraft({ text, pictures }: Draft): boolean {
  return !text.trim() && pictures.length === 0;
}

export function changeDraft(key: string, { text, pictures }: Partial<Draft>): void {
  const name = `draft ${key}` as const;
  if (text !== undefined) writeInput(name, text || undefined);
  if (!pictures) return;
  const hadPictures = draftOf(key).pictures.length > 0;
  usePictures.setState({ [key]: pictures });
  const storing = pictures.length > 0 ? set(name, pictures, generalStore) : del(name, generalStore);
  // Report a storage failure only if pictures are involved, since sending any prompt ends up here.
  if (hadPictures || pictures.length > 0) attempt(storing.then(() => otherTabs.postMessage(key)));
  else storing.catch(() => {});
}

/**
 * Puts text back in the prompt box, after whatever is being typed. What the box already has is not
 * added again, since two tabs may both return it.
 */
export function returnToDraft(key: string, text: string, pictures: Picture[] = []): void {
  const typed = draftOf(key).text;
  if (!`\n\n${typed}\n\n`.includes(`\n\n${text}\n\n`)) {
    changeDraft(key, { text: [typed, text].filter(Boolean).join("\n\n") });
  }
  if (pictures.length === 0) return;
  const addPictures = (): void => {
    const attached = draftOf(key).pictures;
    const added = pictures.filter(({ data }) => !attached.some((it) => it.data === data));
    changeDraft(key, { pictures: [...attached, ...added] });
  };
  loadPictures(key).then(addPictures, addPictures);
}

export async function loadPictures(key: string): Promise<void> {
  if (key in usePictures.getState()) return;
  const stored = await get<Picture[]>(`draft ${key}`, generalStore);
  usePictures.setState((pictures) => ({ [key]: pictures[key] ?? stored ?? NO_PICTURES }));
}

/** Keeps pictures in step across tabs, so that one tab cannot send again what another has sent. */
export function watchDrafts(): void {
  const reload = async (key: string): Promise<void> => {
    const stored = await get<Picture[]>(`draft ${key}`, generalStore);
    usePictures.setState({ [key]: stored ?? NO_PICTURES });
  };
  otherTabs.onmessage = ({ data }: MessageEvent<string>) => attempt(reload(data));
}
