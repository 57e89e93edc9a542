// The kinds of field that the launcher is made of.

import { type ReactNode, useId } from "react";
import { Field, VERBATIM } from "../ui/Form";
import type { Named } from "../wire/types";

/** The attributes that tie an element to one of the stored fields. */
export interface Binding {
  name: string;
  value: string;
  onChange(event: { target: { value: string } }): void;
}

export function SelectField(props: { label: string; field: Binding; options: Named[] }): ReactNode {
  const { label, field } = props;
  // Offer a stored choice even if its list has yet to load, or it would not be submitted.
  const isListed = !field.value || props.options.some(({ id }) => id === field.value);
  const options = isListed
    ? props.options
    : [...props.options, { id: field.value, name: field.value }];
  return (
    <Field label={label}>
      <select {...field} disabled={options.length === 0}>
        <option value="">As configured</option>
        {options.map(({ id, name }) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
      </select>
    </Field>
  );
}

interface TextFieldProps {
  label: string;
  field: Binding;
  /** What leaving the field empty means. */
  none: string;
  known?: string[];
}

export function TextField({ label, field, none, known = [] }: TextFieldProps): ReactNode {
  const id = useId();
  return (
    <div>
      <Field label={label}>
        <input
          {...field}
          placeholder={none}
          list={known.length > 0 ? id : undefined}
          {...VERBATIM}
        />
      </Field>
      <datalist id={id}>
        {known.filter(Boolean).map((value) => (
          <option key={value}>{value}</option>
        ))}
      </datalist>
    </div>
  );
}
