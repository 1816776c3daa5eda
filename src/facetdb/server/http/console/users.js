// Users and roles, with what each has been granted.

import { get } from "./api.js";
import { empty, h, heading } from "./dom.js";
import { exampleCards } from "./query.js";
import { listing } from "./table.js";
import { printable } from "./values.js";

const FIRST_USER = {
  title: "Create the first user",
  language: "sql",
  text: "CREATE USER admin PASSWORD <yours, in single quotes> SUPERUSER",
  draft: true,
};

export async function usersPage(_, signal) {
  const title = heading(
    "Users",
    "Change them with CREATE USER, GRANT and REVOKE on the Query page.",
  );
  const { users } = await get("api/users", null, signal);
  if (!users.length) {
    const said = "Until there is one, whoever can reach this server owns the database.";
    return [
      title,
      h("section", { class: "card" }, empty("No users yet", said)),
      exampleCards([FIRST_USER]),
    ];
  }
  const badges = (names, hue) =>
    names.map((name) => h("span", { class: `badge hue-${hue}` }, printable(name)));
  const rows = users.map((user) => [
    h("strong", {}, printable(user.name)),
    user.superuser ? badges(["superuser"], 2) : user.kind,
    badges(user.roles, 0),
    badges(user.labels, 4),
    grants(user.grants),
  ]);
  return [
    title,
    h("section", { class: "card" }, listing(["Name", "Kind", "Roles", "Labels", "Grants"], rows)),
  ];
}

function grants(listed) {
  const target = ({ namespace, name, part }) =>
    `${namespace ?? "*"}.${name ?? "*"}${part === null ? "" : ` (${part})`}`;
  return [...Map.groupBy(listed, target)].map(([on, granted]) => {
    const privileges = granted.map((each) => each.privilege.toLowerCase()).join(", ");
    return h(
      "div",
      {},
      h("code", {}, printable(on)),
      " ",
      h("span", { class: "muted" }, privileges),
    );
  });
}
