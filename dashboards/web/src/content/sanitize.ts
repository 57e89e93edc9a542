import DOMPurify from "dompurify";

const ALLOWED_TAGS = [
  ..."p br hr h1 h2 h3 h4 h5 h6 blockquote ul ol li table thead tbody tr th td".split(" "),
  ..."a strong em s code pre span div button img".split(" "),
];
const ALLOWED_ATTR = "href target rel title class start align src alt type tabindex".split(" ");

/**
 * Every string that becomes markup passes through here. Callers escape their input already, so this
 * is a second line of defence.
 */
export function sanitized(html: string): { __html: string } {
  return { __html: DOMPurify.sanitize(html, { ALLOWED_TAGS, ALLOWED_ATTR }) };
}
