// A canvas in CSS pixels and in the page's colours.

export class Plot {
  /** Clears the canvas. `margins` are [top, right, bottom, left] around the data, in rem. */
  constructor(canvas, margins) {
    const ratio = devicePixelRatio;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
      [canvas.width, canvas.height] = pixels;
    }
    this.style = getComputedStyle(document.documentElement);
    this.rem = parseFloat(this.style.fontSize);
    const [top, right, bottom, left] = margins.map((margin) => margin * this.rem);
    Object.assign(this, { top, left, right: width - right, bottom: height - bottom });

    this.context = canvas.getContext("2d");
    this.context.setTransform(ratio, 0, 0, ratio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    this.context.font = `${0.82 * this.rem}px ${this.style.fontFamily}`;
    this.context.textBaseline = "middle";
    this.context.lineJoin = "round";
  }

  /** The position of a share of the width, from the left. */
  x(share) {
    return this.left + share * (this.right - this.left);
  }

  /** The position of a share of the height, from the bottom. */
  y(share) {
    return this.bottom - share * (this.bottom - this.top);
  }

  /** Join [x, y] points. A null between them lifts the pen. */
  line(points, colour, width = 1, dash = []) {
    const { context } = this;
    context.strokeStyle = this.style.getPropertyValue(`--${colour}`);
    context.lineWidth = (width * this.rem) / 14;
    context.setLineDash(dash);
    context.beginPath();
    let down = false;
    for (const point of points) {
      if (point) context[down ? "lineTo" : "moveTo"](point[0], point[1]);
      down = Boolean(point);
    }
    context.stroke();
  }

  text(text, x, y, align = "left", colour = "muted") {
    this.context.fillStyle = this.style.getPropertyValue(`--${colour}`);
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  /** Upright lines at [x, label], in order. A label shows where there is room for it. */
  marks(marks) {
    marks.forEach(([x, label], i) => {
      if (x < this.left || x > this.right) return;
      this.line([[x, this.top - this.rem], [x, this.bottom]], "muted", 0.7, [2, 3]);
      const room = (marks[i + 1]?.[0] ?? Infinity) - x - 6;
      if (this.context.measureText(label).width < room) {
        this.text(label, x + 4, this.top - 0.6 * this.rem, "left", "text");
      }
    });
  }

  /** Run `draw` with all that lies left or right of the data cut away. */
  clipped(draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(this.left, 0, this.right - this.left, this.bottom + 2);
    this.context.clip();
    draw();
    this.context.restore();
  }
}
