"use strict";

// All of the job's text reaches the page through element() or a canvas, so none of it is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const find = (selector, within = document) => within.querySelector(selector);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const pause = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));

const whole = (value) => Math.round(value).toLocaleString("en-US");
const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
const digits = (value, count) => String(Number(value.toPrecision(count)));

function short(value, units = ["", " k", " M", " G", " T"], step = 1000) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < units.length - 1; index++) value /= step;
  return digits(value, 3) + units[index];
}

const bytes = (value) => short(value, [" B", " KiB", " MiB", " GiB", " TiB"], 1024);

function clock(seconds) {
  const two = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

// The server's JSON, or an Error with its reason. It throws only if there is no answer.
async function ask(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(120000) });
  return response.ok ? response.json() : new Error(await response.text());
}

// Clears a canvas, and returns its context in CSS pixels with its size.
function blank(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { pen, width, height };
}

// Draws a line through the points, and shades what lies between it and that height.
function shadedLine(pen, points, floor, stroke) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.strokeStyle = pen.fillStyle = stroke;
  pen.lineWidth = 1.4;
  pen.lineJoin = "round";
  pen.stroke();
  pen.lineTo(points.at(-1)[0], floor);
  pen.lineTo(points[0][0], floor);
  pen.globalAlpha = 0.18;
  pen.fill();
  pen.globalAlpha = 1;
}
