import { h } from "vue";

export default () => h("section", "Five stars");
