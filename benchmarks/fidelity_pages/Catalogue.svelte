<script>
  import { fade, fly } from "svelte/transition";
  import { products } from "./shop.js";
</script>

<svelte:head><meta name="description" content="Mugs, in Svelte" /></svelte:head>
<main>
  <h1>Catalogue</h1>
  {#await products(6)}
    <p>Loading…</p>
  {:then items}
    {#each items as item, n}
      <article in:fly|global={{ y: 40, delay: n * 150 }}>
        <h2><a href={item.url}>{item.name}</a></h2>
        <p in:fade|global>{item.blurb} <b>{item.price}</b></p>
      </article>
    {/each}
  {/await}
</main>

<style>
  article { border: 1px solid teal; margin: 8px; padding: 0 12px; }
  b { color: crimson; }
</style>
