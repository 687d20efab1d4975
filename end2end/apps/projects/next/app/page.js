import { cookies } from "next/headers";
import { redirect } from "next/navigation";
import Counter from "./counter";

async function save(form) {
  "use server";
  (await cookies()).set("name", form.get("name"));
  redirect("/?saved");
}

export default async function Page() {
  const name = (await cookies()).get("name")?.value ?? "stranger";
  return (
    <main>
      <h1>{`Hello, ${name}`}</h1>
      <Counter />
      <form action={save}>
        <input name="name" aria-label="Name" />
        <button>Save</button>
      </form>
    </main>
  );
}
