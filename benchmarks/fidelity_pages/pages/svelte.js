import { mount } from "svelte";
import Catalogue from "../Catalogue.svelte";
import { app } from "../shop.js";

mount(Catalogue, { target: app });
