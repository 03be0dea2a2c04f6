import { useEffect, useRef, useState } from "react";

export default function Reviews() {
  const box = useRef();
  const [isInSight, setInSight] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver(([entry]) => setInSight(entry.isIntersecting));
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return (
    <section ref={box} style={{ marginTop: 5000 }}>
      {isInSight && "Five stars"}
    </section>
  );
}
