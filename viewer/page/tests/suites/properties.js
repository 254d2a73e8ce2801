// The properties of every view, on the shop. `viewer/page/audit` holds them, and the slow ones, on every input.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertFiguresAddUp, assertLinksLand, assertViewsAreSound } from "../properties.js";
import { assertAnswerIsReadable } from "../answer.js";
import { last, openShop } from "../shop.js";

test("the choices of each filter add up to the command line's figures, in every list", () =>
  openShop("", (page) => assertFiguresAddUp(page, "snapshot=4&base=none", last)));

test("every link lands on what it names, also under a filter", () =>
  openShop("", async (page) => {
    assert((await assertLinksLand(page, "snapshot=4&thread=billing", 3)) > 10);
  }));

test("in the narrowest window every view is sound, and the holder and the line can be read", () =>
  openShop(
    "",
    async (page) => {
      await assertViewsAreSound(page, "snapshot=4");
      await assertAnswerIsReadable(page);
    },
    { viewport: { width: 390, height: 800 } },
  ));
