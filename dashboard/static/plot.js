// A canvas in CSS pixels and in the page's colours.

import { percent, shorten } from "./dom.js";

/** The smallest of 1, 2, 5, 10, 20... that is at least `value`. */
export function roundUp(value) {
  const size = 10 ** Math.floor(Math.log10(value));
  return Number(([1, 2, 5, 10].find((step) => step * size >= value) * size).toPrecision(1));
}

/** Keep a still picture right when its size or the theme changes. */
export function keepDrawn(canvas, draw) {
  new ResizeObserver(draw).observe(canvas);
  addEventListener("theme", draw);
}

export class Plot {
  /** Clears the canvas. `margins` are [top, right, bottom, left] around the data, in rem. */
  constructor(canvas, margins) {
    const ratio = devicePixelRatio;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
      [canvas.width, canvas.height] = pixels;
    }
    this.style = getComputedStyle(canvas);
    this.rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    const [top, right, bottom, left] = margins.map((margin) => margin * this.rem);
    Object.assign(this, { top, left, right: width - right, bottom: height - bottom });
    Object.assign(this, { width: this.right - left, height: this.bottom - top });

    this.context = canvas.getContext("2d");
    this.context.setTransform(ratio, 0, 0, ratio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    this.context.font = `${0.86 * this.rem}px ${this.style.fontFamily}`;
    this.context.textBaseline = "middle";
    this.context.lineJoin = "round";
  }

  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  /** The position of a share of the width, from the left. */
  x(share) {
    return this.left + share * this.width;
  }

  /** The position of a share of the height, from the bottom. */
  y(share) {
    return this.bottom - share * this.height;
  }

  /** Join [x, y] points. `width` and `dash` are in pixels at the smallest layout. */
  line(points, colour, width = 1, dash = []) {
    const { context } = this;
    context.strokeStyle = this.colour(colour);
    context.lineWidth = (width * this.rem) / 14;
    context.setLineDash(dash.map((length) => (length * this.rem) / 14));
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.stroke();
  }

  /** Fill a polygon of [x, y] points. */
  area(points, colour, alpha = 1) {
    const { context } = this;
    Object.assign(context, { fillStyle: this.colour(colour), globalAlpha: alpha });
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.fill();
    context.globalAlpha = 1;
  }

  box(left, top, right, bottom, colour, alpha = 1) {
    this.area([[left, top], [right, top], [right, bottom], [left, bottom]], colour, alpha);
  }

  dot(x, y, radius, colour) {
    this.context.fillStyle = this.colour(colour);
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fill();
  }

  text(text, x, y, align = "left", colour = "muted") {
    this.context.fillStyle = this.colour(colour);
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  /** In place of data. */
  notice(text) {
    this.text(text, this.x(0.5), this.y(0.62), "center");
  }

  /** A line across the plot at a share of its height, with a label on the left. */
  level(share, label = percent(share)) {
    this.line([[this.left, this.y(share)], [this.right, this.y(share)]], "line");
    this.text(label, this.left - 0.4 * this.rem, this.y(share), "right");
  }

  /** A label below the plot, at a share of its width. */
  tick(share, label, align = "center") {
    this.text(label, this.x(share), this.bottom + 0.85 * this.rem, align);
  }

  /** Upright lines at [x, label], in order. A label shows where there is room for it. */
  marks(marks) {
    marks.forEach(([x, name], i) => {
      if (x < this.left || x > this.right) return;
      this.line([[x, this.top - 1.1 * this.rem], [x, this.bottom]], "muted", 0.8, [2, 3]);
      const [label, gap] = [shorten(name, 24), 0.3 * this.rem];
      const width = this.context.measureText(label).width + 2 * gap;
      const y = this.top - 0.65 * this.rem;
      if (x + width < (marks[i + 1]?.[0] ?? this.right)) this.text(label, x + gap, y, "left", "text");
    });
  }

  /** Run `draw` with all that lies left or right of the data cut away. */
  clipped(draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(this.left, 0, this.width, this.bottom + 0.3 * this.rem);
    this.context.clip();
    draw();
    this.context.restore();
  }
}
