// The description names the models' columns, so it needs the token too. The token is not stored.
const field = document.getElementById("token");
const notice = document.getElementById("notice");

function authorization() {
  const token = field.value.trim();
  return token ? { Authorization: `Bearer ${token}` } : {};
}

async function show() {
  const reply = await fetch("openapi.json", { headers: authorization() });
  if (!reply.ok) {
    notice.textContent = field.value ? "That token is wrong." : "This server needs its token.";
    return;
  }
  notice.textContent = field.value ? "Every call sends it." : "Only if the server has one.";
  const spec = await reply.json();
  spec.servers = [{ url: new URL(".", location).href.replace(/\/$/, "") }];
  SwaggerUIBundle({
    spec,
    dom_id: "#routes",
    validatorUrl: null,
    tryItOutEnabled: true,
    plugins: [() => ({ components: { AuthorizeBtnContainer: () => null } })],
    requestInterceptor: (request) => {
      Object.assign(request.headers, authorization());
      return request;
    },
  });
}

document.getElementById("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  show();
});
show();
