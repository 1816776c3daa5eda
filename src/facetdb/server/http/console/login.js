// The page that asks for a name and a password.

import { logIn } from "./api.js";
import { failure, fill, h } from "./dom.js";

/** Returns once the user has logged in. */
export function askForLogin() {
  const user = h("input", {
    name: "user",
    autocomplete: "username",
    autocapitalize: "off",
    required: true,
  });
  const password = h("input", {
    name: "password",
    type: "password",
    autocomplete: "current-password",
  });
  const submit = h("button", { class: "primary" }, "Log in");
  const told = h("div", {});
  const form = h(
    "form",
    { class: "card" },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", {}, "Log in to FacetDB"),
    h("label", {}, "User", user),
    h("label", {}, "Password", password),
    told,
    submit,
  );
  fill(document.body, h("main", { class: "login" }, form));
  user.focus();
  return new Promise((resolve) =>
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      submit.disabled = true;
      try {
        resolve(await logIn(user.value, password.value));
      } catch (error) {
        fill(told, failure(error));
        submit.disabled = false;
        password.select();
      }
    }),
  );
}
