// Scales and encodes the images that are attached to a prompt.

import { PICTURE_TYPES } from "../content/Attachment";
import { changeDraft, draftOf, type Picture } from "../state/drafts";

/** Models scale a larger image down anyway, and refuse a much larger one. */
const LONGEST_SIDE = 2000;
const LARGEST_BYTES = 3 * 2 ** 20;
/** The limit for all images together, since a prompt and its text must fit in a line of 16 MiB. */
const MOST_BASE64_IN_ALL = 12 * 2 ** 20;

export async function attachPictures(key: string, files: File[]): Promise<void> {
  for (const file of files) {
    const picture = await encode(await fit(file));
    const pictures = [...draftOf(key).pictures, picture];
    if (pictures.reduce((sum, { data }) => sum + data.length, 0) > MOST_BASE64_IN_ALL) {
      throw new Error("a prompt holds 9 MiB of images; send these, then attach the rest");
    }
    changeDraft(key, { pictures });
  }
}

async function fit(file: File): Promise<Blob> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is no image that this browser reads; name a file with @ instead`);
  });
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  if (scale === 1 && file.size <= LARGEST_BYTES && PICTURE_TYPES.includes(file.type)) return file;
  const [width, height] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d") as OffscreenCanvasRenderingContext2D;
  // Paint a white background, since JPEG would turn transparent pixels black.
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

function encode(blob: Blob): Promise<Picture> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => {
      const [, data = ""] = (reader.result as string).split(",");
      resolve({ type: "image", mimeType: blob.type, data });
    };
    reader.readAsDataURL(blob);
  });
}
